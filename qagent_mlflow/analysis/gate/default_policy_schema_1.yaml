# The defaults of a policy file with `schema: 1`, or with no schema. They must never change.
schema: 1
alpha: 5%
min_tasks: 20
max_unscored: 5%
max_baseline_cut_off: 10%
required_suites: []
allow_differences: []
margins:
  success: 7.5%
relative_margins:
  success: 25%
tripwires:
  termination/cut_off: 1.25
floors: {}
warn_only: []
tools:
  margins:
    budget/2: 10%
    incidence/malformed_call: 10%
    incidence/unknown_tool: 10%
    incidence/wrong_side_tool: 10%
    incidence/bad_arguments: 10%
    incidence/entity_not_found: 10%
    incidence/rule_violation: 10%
    incidence/other: 10%
  tripwires:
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
    executor/valid: 1.25

# Replay came later, and has the same checks under both schemas.
replay:
  margins:
    agreement/action: 7.5%
    agreement/tool: 7.5%
    agreement/arguments: 7.5%
  relative_margins:
    agreement/arguments: 25%
  tripwires:
    tool/agreement: 1.25    # agreement/arguments within the recorded calls of each tool
    termination/empty_reply: 1.25
    termination/context_overflow: 1.25
    ungrounded_ids: 1.25
    errors/malformed_call: 1.25
    errors/unknown_tool: 1.25
    errors/bad_arguments: 1.25
    errors/all: 1.25
