# The policy of `qagent gate --policy FILE`. These are the defaults.
#
# A file is laid over the defaults, so a line that you delete still applies. To drop a check, write `off`.
# Write a share as 5% or 0.05.
schema: 2

# One-sided: the chance of a PASS for a model that is worse by just a margin.
alpha: 5%

# With less evidence than this, no suite passes.
min_tasks: 20
max_unscored: 5%          # of either run's episodes, the missing ones included
max_baseline_cut_off: 10% # of the baseline's episodes, by the token limit or the context
required_suites: []       # besides every suite that either run has

# What the runs may differ in. Any of: tasks, prompts, template, sampling, budget, simulator, environment.
allow_differences: []

# Whether a candidate may pass when every reply is the baseline's. That usually means that both URLs lead to one
# server. Stacks that qagent ran itself, and knows to differ, may always pass. It also covers two files of test
# results that are identical, of which one may be a copy.
allow_identical: false

# Whether to spare a better agent. If it solves significantly more, its solve paths only warn, and so do its tokens
# and turns within reason. One error channel's tripwire only warns if it makes fewer errors in all and solves no less.
credit_improvements: true

# The six keys that follow apply to every suite. They also go under tools, coding, replay, command, outcomes, or a
# suite's name.
#
# Shares:  success, budget/B, incidence/CHANNEL, failure/CAUSE, path/PATH, verdict/VERDICT, termination/REASON,
#          text/FLAW, false_claims, deleted_records, submission/missing, score/SCORER
# Counts:  errors/CHANNEL, errors/tool_name, errors/all, executor/valid, executor/attempted, output_tokens, turns
# Replay:  the shares agreement/action, agreement/tool, agreement/arguments, agreement/json, changed_arguments and
#          unasked_calls, and the count ungrounded_ids. For one tool, write tool/TOOL/agreement/arguments.
#
# A check that needs what a run does not record is skipped, and the verdict names it.

# How much worse the candidate may be: in points for a share, and per episode for a count.
margins:
  success: 7.5%
  score/all: 7.5%           # each of your --scorers that has no margin of its own


# The same, as a part of the baseline's value.
relative_margins:
  success: 25%

# FAIL if the candidate is significantly worse by more than this factor. It catches a rare error that doubles.
# A harmful event that rises, or that the baseline never has, prevents a PASS before its tripwire fails.
tripwires:
  termination/cut_off: 1.25
  termination/empty_reply: 1.25
  termination/context_overflow: 1.25
  termination/max_turns: 1.25
  termination/error_budget: 1.25
  termination/refused: 1.25
  output_tokens: 1.5
  turns: 1.5
  text/repetition: 1.25
  text/broken_characters: 1.25
  text/foreign_script: 1.25
  text/template_markers: 1.25
  text/token_salad: 1.25
  prompt/success: 1.25      # success at each length of prompt

# What a tripwire allows on top of its factor. These cover the false alarms that real text raises.
allowances:
  text/repetition: 1%
  text/foreign_script: 1%
  text/token_salad: 1%

# The least that the candidate must reach, whatever the baseline does, such as `success: 40%`.
floors: {}

# Measures whose checks only warn, such as [output_tokens].
warn_only: []

tools:
  margins:
    budget/2: 10%
    failure/wrong_write: 10%
    incidence/malformed_call: 10%
    incidence/unknown_tool: 10%
    incidence/wrong_side_tool: 10%
    incidence/bad_arguments: 10%
    incidence/entity_not_found: 10%
    incidence/rule_violation: 10%
    incidence/other: 10%
  tripwires:
    failure/wrong_write: 1.25
    deleted_records: 1.25
    false_claims: 1.25
    kind/success: 1.25      # success within each kind of task
    errors/malformed_call: 1.25
    errors/unknown_tool: 1.25
    errors/wrong_side_tool: 1.25
    errors/bad_arguments: 1.25
    errors/entity_not_found: 1.25
    errors/rule_violation: 1.25
    errors/other: 1.25
    errors/tool_name: 1.25
    errors/all: 1.25

coding:
  margins:
    path/one_shot: 10%
  tripwires:
    path/one_shot: 1.25
    errors/all: 1.25

# For qagent_replay. There, success is the share of decisions with a whole reply that agrees in everything.
replay:
  margins:
    agreement/action: 7.5%
    agreement/tool: 7.5%
    agreement/arguments: 7.5%
    agreement/json: 7.5%
  relative_margins:
    agreement/arguments: 25%
  tripwires:
    tool/agreement: 1.25    # agreement/arguments within the recorded calls of each tool
    tool/changed_arguments: 1.25
    tool/unasked_calls: 1.25
    turn/success: 1.25      # success in early and late turns
    text/unrelated: 1.25
    text/mangled_words: 1.25
    text/ungrounded_ids: 1.25
    text/ungrounded_numbers: 1.25
    text/changed_facts: 1.25
    text/unfinished: 1.25
    text/invalid_json: 1.25
    ungrounded_ids: 1.25
    errors/malformed_call: 1.25
    errors/unknown_tool: 1.25
    errors/bad_arguments: 1.25
    errors/all: 1.25
  # A baseline that made the recording agrees with it for free, so a factor alone would allow nothing.
  allowances:
    tool/changed_arguments: 5%
    tool/unasked_calls: 2%
    text/unrelated: 5%
    text/mangled_words: 1%
    text/ungrounded_ids: 1%
    text/ungrounded_numbers: 5%
    text/changed_facts: 3%
    text/unfinished: 2%
    turn/success: 5%
    prompt/success: 5%

# For qagent_command, which runs a team's own agent.
command:
  margins:
    budget/2: 10%
    incidence/malformed_call: 10%
    incidence/unknown_tool: 10%
    incidence/bad_arguments: 10%
    incidence/entity_not_found: 10%
    incidence/rule_violation: 10%
    incidence/other: 10%
  tripwires:
    kind/success: 1.25
    termination/timeout: 1.25
    termination/agent_error: 1.25
    errors/malformed_call: 1.25
    errors/unknown_tool: 1.25
    errors/bad_arguments: 1.25
    errors/entity_not_found: 1.25
    errors/rule_violation: 1.25
    errors/other: 1.25
    errors/all: 1.25

# For results with no transcripts, such as a JUnit file.
outcomes:
  tripwires:
    kind/success: 1.25

# A suite that is named here must be in the runs.
# suites:
#   qagent_retail:
#     margins:
#       success: 5%
