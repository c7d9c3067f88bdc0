"""Turns of phrase that show what a sentence of an agent's does. They expect text from `sentences`.

None of them has to be complete. What they miss leaves the user unsure, and an unsure user says so and stays.
"""

import re


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{'|'.join(patterns)})(?!\w)")


_TELL = (
    r"(?:provide|give|share|tell|send me|specify|state|enter|supply|indicate|clarify|choose|pick|describe"
    r"|confirm|verify|double-check)"
)
_FINE = r"(?:ok|okay|all? ?right|fine|good|acceptable|agreeable)"
_WISH = r"(?:like|want|wish|prefer|rather)"

# Requests for information

# Where a request begins. What comes before it is only mentioned.
REQUEST = _any(
    rf"(?:please|kindly|just|(?:could|can|would|will|if) you|you (?:can|could|to|must))(?: \w+){{0,2}}"
    rf" (?:{_TELL}|select|send|list|include|reply with|let me have)",
    rf"(?:^|(?<=[,:-] )){_TELL}|(?<=or )provide|(?<=and ){_TELL}(?= (?:me|your))",
    r"(?<!do )(?:i|we)(?:'ll|'d| will| would)?(?: (?:also|first|still|just|only|do))?"
    r" (?:need|require|want)(?! to)",
    r"need to (?:know|ask for|get|have|collect|(?:confirm|verify) (?:your|the|a few|some))",
    r"let (?:me|us) know(?=:| (?:your|the|which|what|how|where|why|when|(?:if|whether) you(?:'re| are)))",
    r"please try (?!again|contacting|calling)\w+",
    r"(?:proceed|continue|help|assist|that|this)(?: \w+)? without(?= (?:your|the|a|an) )",
    r"(?:once|if|when|as soon as) i (?:have|get|know)(?= (?:your|the) (?!\w+ (?:ahead|light)))",
    # Any other imperative that is aimed at the agent, as in "shoot me your email", and a list with "please".
    r"^(?!let|help|allow|excuse|forgive|for|to|\w+ing)\w+ (?:me|over|along)(?= (?:your|the|with your) )",
    r"^(?=(?!.*\b(?:i|we)\b).*, (?:please|if you \w+(?: \w+)?)\W*$)\w+",
)
OPEN_QUESTION = _any(
    r"(?:what|how)(?! about| (?:does|would) (?:that|this|it) sound)|which|where(?:abouts)?|why|whom?"
)
# Where the question begins in a sentence with a question mark.
QUESTION = _any(
    OPEN_QUESTION.pattern, r"when|(?:may|can|could) i|(?:do|did|are|have|were|could|can|would|will) you"
)
# A yes or a no would answer it, and only the facts say which.
QUESTION_OF_FACT = _any(
    r"(?:^|(?<=[,:-] )|(?<=and )|(?<=so ))(?:is|are|was|were|do|does|did|has|have|had|am)(?:n't)?",
    r"(?:confirm|verify|check|know|me) (?:that|if|whether)",
    r"(?:right|correct|yes|isn't it|aren't you)(?=\?)",
)
# Such a question is one of fact even if it has a word of consent, as "Was it sent with your approval?" has.
ONLY_FACT = re.compile(
    r"(?:and |so |also, )?(?:(?:did|have|has|had|was|were) (?!i |we )"
    r"|do you (?:have(?! any objection)|see|know|remember|still have)"
    r"|(?:is|are|does|do) (?:the|your|there|any|everything \w+ with (?:the|your))\b"
    r"(?!.*(?:accept|agree|(?:with|for|to|by|suit) you\b|correct|right|accurate))"
    r"|are you (?:\w+ly |still )?(?!ok|all|happy|ready|sure|interested|good|fine|willing|comfortable"
    r"|agree|content|cool|on board|in\?|in agreement|\w+ly |still ))"
)
# An instruction that may name no topic.
PROMPT = _any(
    r"please (?!note|hold|wait|allow|be|feel|don't|do not|keep|give me a|contact|reach|accept my|let)\w+",
    r"let me know (?:what|which|how|whether|once|when)|try (?:\w+ing|to|again)",
)
ASKS_FOR_REQUEST = _any(
    r"(?:how|what) (?:\w+ ){1,4}(?:help|assist|do for you)|what (?:\w+ ){1,4}(?:to do|me to)",
    r"how (?:\S+ ){1,4}to proceed|(?:what|describe) (?:\w+ ){0,4}(?:problem|issue|trouble)",
)
ASKS_FOR_STATUS = _any(
    r"work(?:s|ing|ed)?|help(?:s|ed)|fix(?:es|ed)?|resolve[sd]?|persists?|still|better|improve[ds]?",
    r"any (?:luck|change|joy)|how (?:\S+ ){1,3}(?:go|goes|look|looks|looking|now)",
)
NOT_FOUND = _any(
    r"(?:couldn't|could not|can't|cannot|unable to|(?:not|n't) able to|wasn't able to)"
    r" (?:find|locate|verify|identify)"
)
PURPOSE = re.compile(
    r"\b(?:so (?:that|i|we)|in order to|before (?:i|we)|(?:and|then) (?:i|we)(?:'ll| will| can)"
    r"|(?<!like )(?<!want )(?<!need )(?<!you )"
    r"to (?:verify|locate|look|find|pull|authenticate|proceed|help|get))\b"
)
# In "the order ID for the items", the items only say which ID is meant.
QUALIFIER = _any(
    r"(?:for|of|on|in|from|with|to) (?:the|your|this|that|these|those)|associated|linked|contain\w*"
)
REFERS_BACK = _any(
    r"(?:provide|share|give me|have|send) (?:that|those|these|it|them|this|either|one of)",
    r"what (?:are they|is it)",
)
HAS_IT = _any(
    r"thanks?|found|verified|(?<!re )located|confirmed|got|(?:i|we) have|sent|receive|will get|look\w* up"
)
IDENTIFY = _any(
    r"your identity|(?:identify|authenticate) (?:you|yourself)|who you are",
    r"account (?:details|information)",
)
SOMEONE_ELSE = _any(
    r"(?!what|that|it|here|line|phone|account)\w+'s (?:phone|line|number|name|email)",
    r"his|her|their|lost|stolen|which (?:line|number)",
)

# Requests for consent

# These ask for it in any sentence.
CONSENT = _any(
    r"(?:your|an?) (?:\w+ )?'?(?:yes|ok|okay)",
    r"(?:your|the|a) (?:go[- ]ahead|green light|nod|say-so|thumbs.up)",
    r"your (?:\w+ )?(?:confirmation(?! (?:e-?mail|number|code))|approval|consent|permission|agreement)",
    r"(?:reply|respond|say|type|answer|confirm)(?: with)? '?(?:yes|so|the word|go)|y(?:es)? ?(?:/|or) ?no?",
    r"(?:do|once|if|when|as|after|will|would) you (?:agree|approve|consent|authori[sz]e)|do you accept",
    r"confirm(?=[.?!:]|$|,? (?:\(yes|to|so|by|and|before|the above|(?:this|these|it|all|everything)\W*$))",
    r"confirm (?:the|your|this|these) (?:\w+ )?"
    r"(?:cancell?ation|return|exchange|changes?|update|request|booking|action)(?! (?:reason|id|number))",
    rf"(?:confirm|know|me)(?: that| if| whether)? you(?:'d|'re| would| are| do)?(?: still)?"
    rf" (?:{_WISH}|agree|happy|{_FINE}|ready)",
    rf"if you(?:'d| would)? {_WISH}(?:(?: me)? to (?:proceed|go ahead|continue)|,? (?:i|we) (?:can|could))",
    rf"(?:i|we) (?:can|could) .* if you(?:'d| would)? {_WISH}",
    rf"if (?:that|this|it|all|everything)(?:'s| \w+){{1,2}} (?:{_FINE}|right|correct)",
    r"know (?:if|whether|when) (?:i (?:should|may)|to (?:go|proceed)|that (?:suits|works (?:for|and)))",
)
# These ask for it in a question.
PROPOSAL = _any(
    r"(?:shall|should) (?:i|we)|(?:can|may|could) (?:i|we)"
    r" (?!have|get (?:your|the|a)|ask|know|help|assist|take (?:your|the|a)|please|grab|trouble|start with"
    r"|just|also|confirm|check)\w+",
    rf"(?:^(?:so,? )?(?:you |you'd )?|(?:do|would) you (?:\w+ )?|(?<=[,-] )(?:you )?){_WISH}",
    r"me to|if i|(?:how|what) about|proceed|go ahead",
    rf"(?:{_FINE}|happy|ready|safe|clear) (?:to|with|for|by)|interested|you sure(?=\?| you (?:want|wish|'d))",
    rf"(?:^|(?<=[,-] ))(?:all )?(?:{_FINE}|agreed|deal|go)(?=\?)|acceptable|suits?|works? for you(?! now)",
    rf"(?:sounds?|looks?|(?:is|be) (?:that|this|it)|(?:that|this|it) be)(?: all)? (?:{_FINE}|like a plan)",
    r"objections?|(?:sound|ready)(?=\?)|^(?:cancel|return|exchange|swap|apply|add|enable|book|submit|confirm)",
)
# A short question with no subject of its own is about what came before it, and most often asks for consent.
POINTS_BACK = re.compile(
    r"(?:(?:does|do|is|are|would|will) (?:that|this|all|everything|we)|all|yes|\w+ with you)\b"
    r"(?!.*\b(?:now|again|still|help|fix|better)\b)(?: \S+){0,5}\?$"
)
# "Is that correct?" asks for consent after a plan, and for a fact after "You are in Ohio."
CHECKS_SUMMARY = _any(
    rf"(?:correct|right|accurate|in order|{_FINE})(?=\?| and| before| so|[.:]$)|confirm the following"
)
BARE_CHECK = re.compile(
    r"(?:^|\b(?:sounds?|looks?|that|this|it|these|all|everything|above|details|summary)(?: \w+){0,2} )"
    r"(?:correct|right|accurate|in order)|confirm the following"
)
PLAN = _any(rf"will|would|\w+'ll|you(?:'d)? {_WISH}|summar\w+|recap|plan is")
ACTION = _any(
    r"(?:cancel|return|exchang|refund|swap|replac|chang|updat|switch|add|remov|mov)(?:e|e?s|l?ing|l?ed)?",
    r"cancell?ation|replacement",
)
CHOICE = _any(
    r"(?:like|want|prefer|should|shall) (?!.*\byes\b)[^.?]* or(?! (?:no|not|refund\w*|charg\w+|is|if)\b)"
)

# What the agent has done, and what it has yet to do

OFFER = _any(
    r"(?:^|(?<=[,:-] )|(?<=but )|(?<=so )|(?<=and )|(?<=what ))"
    r"(?:(?:i|we) (?:can|could)(?: \w+ly| also| still)?|(?:i'd be |i'm )?(?:happy|glad) to)"
    r" (?!not|see|only|confirm|understand|tell|help|assist|hear|have|be|say|report|look|check|\w+ly\b)\w+",
)
ABOUT_TO_ACT = _any(
    r"(?:i|we)(?:'ll| will| shall|(?:'m| am|'re| are) (?:going|about|ready) to)"
    r"(?! (?:be|not|never|leave|keep|let you go|(?:need|have) to|help|assist|gladly|do my)\b)",
    r"let me(?! know)|let's|(?:i'm|i am) (?:now |just )?(?!being|going|willing|missing|seeing|showing)\w+ing",
    r"^(?:proceed|process|submitt|check|look|transferr)ing",
    r"(?:i|we)(?:'ll| will)? (?:need to|have to|must)(?! (?:decline|refuse|leave|wait))|requires? a transfer",
    r"(?:must|has to|have to|needs? to) (?:be (?:transferred|escalated|handled)|go to)",
    r"(?:one|a) (?:moment|second|sec|minute)|hold on|please (?:hold|wait)|bear with me",
)
# The agent holds something back, whatever else the sentence does.
HOLDS_BACK = _any(
    r"before (?:i|we|\w+ing)(?! (?:go|end|close|wrap|finish|let|say|leave|part)\b(?! ahead))",
    r"(?:or|otherwise|if not|then|and),? (?:i|we)(?:'ll| will| can)(?! (?:be|help|assist|leave|gladly)\b)",
    r"(?:i|we) (?:haven't|have not) .*yet|not (?:yet )?(?:been )?(?:submitted|processed|final)|not yet done",
    r"ready to (?:go|submit|be)",
)
# Any of these may hide a plan, so the user checks once more before leaving.
UNFINISHED = _any(
    r"will|would|\w+'ll|\w+'d|can(?! (?:i|help|assist|do))|could|shall|going|next|yet|still|remain\w*",
    r"pending|left|once|then|before|until|now for|as for|ready|prepar\w+|plan to|to be|propos\w+|suggest\w*",
)
CONDITION = _any(r"if|once|when|should you")
CLOSING = _any(
    r"(?:anything|something|nothing)(?: at all)? (?:else|more|further|left|outstanding)|(?:what|how) else",
    r"(?:is|will) that (?:be )?(?:all|everything|it)(?=\?| for| you| today)",
    r"(?:that(?:'s| is| was| covers)|covered) (?:all|it all|everything|the lot)(?=[.!,]| for| on| from)",
    r"(?:any|have|need|no) (?:other|more|further|additional|open) (?:\w+ )?"
    r"(?:questions?|help|assistance|concerns|requests?|details|information|changes|issues|steps|actions?)",
    r"(?:help|assist you) further|if you (?:need|have) any|feel free|hesitate|in touch|reach out",
    r"you're (?:\w+ )?welcome|(?:good)?bye|(?:my|a) pleasure|(?:glad|happy) (?:i could|to have)",
    r"for (?:contacting|choosing|shopping|calling)|all the best|best wishes|regards|wrapped up|happy \w+ing",
    r"(?:have|wish\w* you) an? (?:\w+ ){1,4}(?:day|one|evening|weekend|week|trip|afternoon)",
    r"cheer(?:s|io)|enjoy|take care|safe travels|being transferred",
)
REFUSAL = _any(
    r"can't|cannot|can not|unable to|(?:not|\w+n't) (?:be )?(?:able|possible|allowed|permitted|eligible)",
    r"(?:not|\w+n't) (?:allow|permit|qualify)",
    r"ineligible|no longer (?:be|possible|eligible)|can only|only \w+ \w+ can be|against (?:our|the) policy",
    r"unfortunately|i'm afraid|out of stock|unavailable|not available",
)
# What cannot be done afterwards is a warning, and no refusal.
WARNING = _any(
    r"undone|reversed|afterwards?|after (?:this|that)|^once|further (?:changes|modif\w+)|done once"
)
DONE = _any(
    r"(?:has|have|i've|we've|(?:is|are|it's|was|were) (?:now|successfully))"
    r"(?: (?:now|been|all|successfully|already|just)){0,3}"
    r" (?!verified|authenticated|located|checked|reviewed|identified|confirmed|looked|pulled|retrieved|placed"
    r"|delivered|ordered|used|received|reached|exceeded|noticed|need)(?:\w+ed|sent|made|paid|set|complete)",
    r"(?:is|are|it's|was|were) (?:cancell?ed|changed|updated|returned|exchanged|refunded|processed|complete)",
    r"^(?!\w*(?:note|verifie|confirme|agree|locate|receive)d)\w+ed(?=[.!,])",
    r"(?:is|are) (?:restored|fixed|resolved|suspended|back|arranged|set up|on its way)|taken care of",
    r"done|all set|sorted|went through|i (?:cancell?ed|changed|updated|returned|exchanged|added)",
)
# A statement that needs no answer.
COURTESY = _any(
    r"thanks?|sorry|apolog\w+|glad|hope|appreciate|understand|good news",
    r"^(?:great|good|excellent|wonderful|fantastic|perfect|lovely|brilliant|of course|no problem)",
)
INFORMS = re.compile(rf"\d|\b(?:found|verified|located)\b|{COURTESY.pattern}")
