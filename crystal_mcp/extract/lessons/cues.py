"""The wording that marks a lesson, in English and Chinese. None of it belongs to any project."""

import re


def _words(english: str, chinese: str) -> re.Pattern[str]:
    """In `english` a space is a space, and line breaks and indentation are nothing."""
    english = re.sub(r"\n *", "", english)
    # The look-aheads spare trying every alternative at every character.
    return re.compile(rf"\b(?=\w)(?:{english})(?!\w)|(?=[^ -~])(?:{chinese})", re.I | re.A)


_FAULT = "(?:real |actual |underlying |core |main |root )?(?:root cause|cause|issue|problem|bug)"

# What a heading, a label or the start of a sentence announces.
CAUSE_HEADING = _words(
    rf"""(?:the )?{_FAULT}s?(?: (?:analysis|summary|found|confirmed|identified))?
    |what (?:was|went) wrong|why (?:it|this) (?:happen|fail|broke)\w*|diagnosis""",
    "根本原因|根因|原因(?:分析)?|问题(?:所在|原因|分析)?",
)
CAUSE_LEAD_IN = _words(
    rf"""(?:the|this) {_FAULT}(?: here)? (?:is|was)(?: clear| confirmed)?(?: that| because
    | ?[:—–-])?|the {_FAULT}:|(?:this|it) (?:happens|happened|fails|failed|broke) because
    |the \w+ (?:is|was) failing because|(?:it )?turn(?:s|ed) out(?: that)?""",
    "(?:根本原因|根因|原因)(?:是|在于|为)|问题(?:是|在于|出在)|这是因为",
)
REMARK_HEADING = _words(
    r"""(?:\w+ )?(?:note|notes|gotcha|caveat|warning)|important
    |key (?:point|discovery|finding|difference)s?|why not\b.*""",
    "注意(?:事项|点)?|重要|坑|关键(?:点|发现)|为什么不.*",
)
ROOT_CAUSE = _words("root cause|the bug (?:is|was)", "根因|原因")
FOUND = _words(
    rf"found (?:it|the {_FAULT})|I (?:can )?see the {_FAULT}|(?:cause|bug) (?:found|confirmed)",
    "找到(?:问题|原因|根因)?了",
)
FIX_HEADING = _words(
    r"(?:the |proposed )?(?:fix|solution|resolution)", "修复(?:方案|方法)?|解决(?:方案|办法|方法)"
)
FIX_LEAD_IN = _words(
    r"the (?:fix|solution)(?: (?:is|was)(?: \w+ ?[:—-]| to)?|:)|fixed (?:this |it )?by",
    "(?:修复|解决)(?:方案|办法|方法)是",
)
EASY_FIX = re.compile(
    r"^The (?:fix|solution) is (?:straightforward|simple|clean|targeted)(?:[.:]| [—–-]) ?"
)
REASON_HEADING = _words(
    r"""context|background|motivation|rationale|why\b.*|(?:the )?problem(?: statement)?|goal
    |summary|overview""",
    "背景|动机|目标|概述|为什么.*|问题(?:描述)?",
)
PROBLEM_HEADING = _words(
    r"context|background|motivation|why\b.*|(?:the )?problem(?: statement)?",
    "背景|动机|为什么.*|问题.*",
)
DECISION_HEADING = _words(
    r"(?:key |design )*(?:decision|insight|trade-?off|constraint|gotcha|caveat|limitation)s?",
    "(?:关键|设计)?(?:决定|决策|取舍|权衡|约束|限制)|注意(?:事项)?",
)
OPTION_HEADING = _words(
    r"""options?|alternatives?|pros?|cons?|suggest\w+|recommend\w+|minor|nits?|strengths|good
    |next steps?|pending|verification|test\w*|user messages|user feedback|files?|scenario""",
    "方案[一二三A-D1-4]|选项|建议|下一步|待办|验证|测试|用户消息",
)

# What makes a sentence teach something.
REASON = _words(
    r"""because|since|otherwise|so that|due to|to (?:avoid|prevent)
    |which (?:means|would|causes|makes)|that's why
    |(?:this|that) (?:means|avoids|prevents|causes|would)|(?<=[,—] )so|(?<=[`)] )so|causing""",
    "因为|由于|否则|以免|避免|导致|所以|因此",
)
OUTRIGHT_REASON = _words("because|since|(?<=, )so", "因为|由于|否则")
CHOICE = _words(
    r"""(?:we|I)(?:'ve| have)? (?:decided|chose|went with|opted|rejected|ruled out|settled on)
    |(?:go|going) with|(?:the )?decision(?::| is| was)|would be worse
    |(?:is|are) (?:still |now )?(?:needed|required|necessary|appropriate
    |safe)(?: \w+ \S+)? (?:because
    |since)|the (?:correct|right|better|safer) (?:approach|way|choice) is
    |intentional(?:ly)?|deliberate(?:ly)?|by design|on purpose|the trade-?off is
    |was rejected""",
    "决定|选择了|最终采用|有意|故意|放弃了?|否决|权衡",
)
ALTERNATIVE = _words(
    r"instead of|rather than|in favou?r of|and not|(?<=, )not",
    "而不是|而非|不用|不采用|不使用|代替|取代",
)
USES = _words("us(?:e[sd]?|ing)|now|keeps?|kept|switched|changed", "用|改")
PRESCRIBES = _words("(?:should|must) (?:be|use)", "应该|必须")
EARLIER_STATE = _words(
    "previously|used to|until now|this fixes|instead of", "之前|原来|以前|而不是"
)
ASIDE = re.compile(r" [—–-] |in (?:exchange|return) for")
"""After a choice, a dash usually opens its reason."""
LIMIT = _words(
    r"""(?:does|do|did|will|can|could|is|are|was|were)(?: not|n't)|can't|cannot|won't|never
    |only|always|must""",
    "不会|不能|无法|不支持|没有|只会|只能|只有|必须|总是",
)
CONSTRAINT = _words("can't|cannot|must", "不能|无法|必须")
HARM = _words(
    r"""silently|los[et]s?|losing|loss|corrupt\w*|overwrit\w+|overwrote|race|deadlock\w*
    |leak\w*|stale|orphan\w*|crash\w*|panic\w*|hang\w*|break\w*|broke\w*|fail\w*|wrong\w*
    |incorrect\w*|refus\w+|dropp\w+|drops|discard\w*|ignor\w+
    |skip(?:s|ped)|miss(?:es|ed|ing)|false positives?|twice|undefined|mismatch\w*
    |destroy\w*|clear(?:s|ed)|empty|unreachable|non-?deterministic|invisible
    |too \w+|time[sd]? out|slow\w*|hard(?:er)? to|harder|expir\w+|exhaust\w+|block(?:s|ed)
    |duplicate[sd]?
    |(?:not|\w+n't) (?:detect|track|persist|work|clear|sav|updat|reach|preserv|propagat)\w*
    |never (?:reach|run|fire)\w*""",
    "丢失|损坏|覆盖|竞态|死锁|泄漏|过期|崩溃|卡住|失败|错误|忽略|跳过|重复|超时|耗尽|不一致|为空|失效|太[慢大多]",
)
CONTRAST = _words(
    r"but|even (?:if|when|with|though)|instead of|whereas|before|not", "但是?|却|即使|而不是"
)

# What shows that it does not last.
UNSURE = _words(
    r"""maybe|might|perhaps|probably|possibly|likely|seems?
    |I (?:think|suspect|guess|wonder|believe)|could be|may be|not sure|hypothesis|we could
    |you could|I'd|consider|if you (?:want|prefer|like)""",
    "可能|也许|或许|大概|似乎|猜|不确定|可以考虑",
)
NARRATION = _words(
    r"""let me|let's|I'll(?! go with)|I will|I(?: also)? need to|we need to|I'm going to
    |want me to|^now|^next|you're (?:\w+ )?right(?! that)
    |as (?:you|I) (?:described|said|suspected)""",
    "让我|我来|我先|我将|接下来|你说得对",
)
# The agent's own slips, and the chores of a pull request, teach nothing that lasts.
CHORE = _words(
    r"""lint\w*|nolint|noqa|unused|typo|compil\w+|merge conflicts?|conflicts?|my
    |I (?:was|had|forgot|used|removed|added)
    |(?:the|this|that|these|those|our|new|both|failing|existing|unit|integration) tests?
    |tests? (?:is|are|was|were|pass\w*|fail\w*|expect\w*|case\w*)|(?-i:Test[A-Z_])\w+
    |test_\w+|\w+[._](?:test|spec)\.\w+|assertions?|coverage|(?:is|are|be) tested
    |(?:this|the) PR|PR ?#?\d+|comments?|reviewers?|pushed|committed as
    |(?:the )?user (?:asked|wanted|said|reported|requested|noticed)|our (?:change|fix)e?s?
    |the plan|can you|lines? \d+|scenario \d|should now|I initially|the user's \w+ \w* ?message
    |worth \w+ing|severity|we just|so far|your|pre-existing|first attempt|docstrings?
    |refactor|we'd need|(?:approach|fix) would be|dead (?:code|parameters?)|^looking at|the review
    |unstaged|already exists|is correct|worked around""",
    "我的|我刚|拼写|编译|冲突|这个测试|测试(?:用例|通过|失败)|断言",
)
# Code that only left out a step. Once the step is added, nothing remains to be known.
OMISSION = _words(
    r"""(?:is|was|are|were) missing (?:the|a|from)|without (?:check|validat)\w+|returns? early
    |early return|(?:\w+n't|not|never) (?:check|receiv|captur|clear|pass|copy|copi)(?:e?[ds]|e)?
    |(?:\w+n't|not) have (?:an? \S+|th\w+) (?:field|parameter|argument)s?""",
    "忘了|漏了|漏掉|没有传",
)
NO_HARM_DONE = _words(
    r"""fine|acceptable|harmless|correctly|as expected|is correct|simplest|no issue
    |not an? (?:issue|problem)|now|(?:won't|not|never) (?:be )?\w*(?:lost|orphan)\w*
    |prevents|still|we can|verifies|ensures?|(?:is|are) safe|I|I'm|I've""",
    "没问题|可以接受|不影响|已经|现在",
)
PASTED_REVIEW = _words("(?:high|medium|low) severity|consider \\w+ing", "严重程度")
ASSENT = re.compile(
    r"(?i)^(?:(?:no|ok(?:ay)?|yes|yeah|hmm+|also|and|but|please)\b[,.! ]*|不对?[，,])+"
)
OPENING_REMARK = re.compile(
    r"(?i)^(?:(?:ok(?:ay)?|I see|right|yes|ah|good|done|fixed|you're \w* ?right|actually|note"
    r"|one (?:\w+ )?thing to (?:note|flag)|to summari[sz]e(?: the decision)?)(?:[,:!]| [—–-]) +)+"
)
HAS_A_SUBJECT = re.compile(r"(?![A-Z][a-z]+(?:s|ed) [`a-z]+\b(?<!ing)(?<!are))[A-Z`]|[^\x00-\x7f]")
"""Unlike an item that continues its label, such as "Returns `true` if…"."""
REFERS_BACK = re.compile(
    r"(?i)(?:this|that|these|those|it|they|both|all \w+|so|but|and|also|then|however|which|same"
    r"|caused by)\b"
    r"|.{0,60}, this means"
    r"|这|它|所以|但是|因此"
)

# In the user's words.
STANDING_WISH = _words(
    r"""(?:^|(?<=[,:;—-] )|we |you |please |should |must )(?:always|never)|from now on
    |going forward|^in (?:the )?future|(?:keep|have|bear) in mind|remember(?: that|:)
    |we (?:prefer|don't use|do not use|only use|use)
    |(?:^|(?<=[,:] ))in this (?:repo|project|code)\w*
    |(?:our|the) (?:convention|rule|policy) is|must (?:not|be)""",
    "以后|今后|每次|总是|一律|永远|务必|必须|禁止|记住|我们(?:这里|项目)?(?:只|都|不|统一)?用|这个项目|约定|统一",
)
CORRECTS = _words(
    r"""(?:^|(?<=[,:;—-] )|we |you |please )(?:don't|do not|should(?: not|n't)|stop \w+ing
    |avoid|can't use)|use .{1,40}(?:instead of|rather than|and not|, not)|^no(?=[,.])""",
    "不要|别用|不能|不应该|不对|而不是|改用",
)
DIRECTS = _words("let's|we should|we need to|make sure", "我们(?:应该|要)|确保|就用")
FOR_THE_MOMENT = _words(
    r"""for now|yet|right now|this time|just (?:continue|do|go)|wait
    |don't (?:worry|know|see|think|understand|get|mind|like)|never ?mind|this one
    |^(?!(?:always|never) ).*\bhere
    |I'm (?:not )?(?:seeing|getting)|can you|could you|can we|why|consider|hope
    |let's (?:check|see|look)""",
    "先不|暂时|这次|先别|等一下|等等|不知道|为什么|吗",
)
