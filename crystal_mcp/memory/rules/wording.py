"""How people ask for things, in English and Chinese. None of it belongs to any project."""

import re

from crystal_mcp.text.terms import query_terms


def _pattern(english: str, chinese: str) -> re.Pattern[str]:
    """In `english` a space is a space, and line breaks and indentation are nothing."""
    english = re.sub(r"\n *", "", english)
    return re.compile(rf"\b(?:{english})(?![\w'])|{chinese}", re.I | re.A)


_VERBS = """add address adjust align answer apply ask assign avoid base branch build bump call
    change check clean close comment commit confirm create cut define delete deploy discuss do
    document draft drop edit ensure explain extract fetch file fix follow format generate give go
    handle implement import include inline install keep label leave link lint list log look make
    mark match mention merge mock move name note open pin prefer prefix print propose pull push put
    raise read rebase refactor reference remove rename replace reply respond return reuse revert
    review run send set show sign simplify sort speak split squash start stay stick store summarize
    switch tag talk tell test track translate try update use validate verify wait wrap write"""
_VERB = "|".join(_VERBS.split())

FILLER = re.compile(
    r"""(?ix)(?:(?:ok(?:ay)?|yes|yeah|yep|yup|sure|no(?=[,.!]|\ (?:don't|do\ not|let's|wait))|nope
        |oh|ah|u+h*m+|u+h+|h+m+|well|great|good|nice|thanks|so|and|but|also|then|now|first|next
        |again|actually|maybe|just|btw|please|pls|finally|one\ more\ thing)(?![\w'])
    |好的|好|嗯|对了|另外|还有|然后|不对|不(?=[，,])|[\s,.!:;…，。！、*•>-]|\d[.)]\ |/[\w:-]+\ )*"""
)
ASKS = _pattern(
    r"""(?:can|could|would|will) (?:you|we)(?: please| also| just| now| maybe)*
    |let'?s(?! say| see| assume)
    |(?:i|we)(?:'d| would) (?:like|prefer|rather)|i (?:want|prefer|need you|expect)
    |(?:you|we) (?:should|must|need to|have to)|remember|be (?:sure|careful)""",
    "请|帮我|麻烦|能不能|可不可以|我(?:希望|想|要)|你(?:应该|需要|要)",
)
POLITENESS = re.compile(
    r"(?i)(?:(?:can|could|would|will) (?:you|we)|let'?s(?! not))(?: (?:please|also|just))* (?=\w)"
)
ORDERS = _pattern(
    rf"""(?!do (?:we|you|i|they)\b)(?:{_VERB})(?! (?:is|are|was|were|has|have|fail\w*|does\w*)\b)
    |be (?:more |less )?\w+""",
    "(?:先|再|都|也|就|顺便)?(?:把|用|写|加|补|跑|改|删|开|建|发|给|按|说|放|使用|运行|执行|提交|更新|创建|保持|回复|回答)"
    "|.{1,14}?(?:要|得|都?用|写成|放[在到]|之?[前后]先?(?:跑|运行|执行|更新))",
)
NUDGES = _pattern(
    r"""(?:do|did) (?:we|you) (?:have|add|write|run|update|put)|(?:we|you) (?:didn't|forgot)
    |(?:is|are) there (?:no|any|a)|are we missing|why (?:didn't|did not) you|you're not""",
    "你?(?:怎么|为什么)?(?:又)?(?:没有?|忘了)",
)
LASTING = _pattern(
    r"""(?:^|(?<=we )|(?<=you )|(?<=please )|(?<=should )|(?<=must )|(?<=to ))(?:always|never)
        (?! \w+ed\b| mind)
    |from now on|going forward|^in (?:the )?future|(?:every|each) time (?:you|we)|whenever you
    |as a rule|^we(?:'ve| have)? (?:switched|moved|migrated) (?:from|off)
    |(?:before|after) (?:each|every)|before (?:you )?(?:commit|push|merg|finish)\w*
    |as (?:usual|always)|i(?:'ve| have)? (?:already )?(?:told you|said)
    |i keep (?:telling|saying|asking)
    |^remember|^don'?t forget|^we (?:only |don't |do not )?(?:use|prefer)
    |in this (?:repo|project|codebase)
    |(?:our|the) (?:convention|policy) is|i(?:'d)? prefer|i (?:hate|dislike)""",
    "以后|今后|每次|总是|一律|永远|务必|必须|禁止|记住|记得|说过|统一|约定|我们(?:这里|项目)?[只都不]?用",
)
FORBIDS = _pattern(
    r"""(?:^|(?<=please )|(?<=and )|(?<=but )|(?<=^you )|(?<=^we )|(?<=to ))
        (?:don'?t(?! forget)(?: ever)?|do not(?! forget)|never(?! \w+ed\b)
        |avoid|stop(?= \w+ing)|quit)
    |(?:you|we) (?:should|must)(?: not|n't| never)|let'?s not|^no (?:more|need (?:to|for))
    |^no(?= [\w`-]+(?: [\w`-]+(?<!ed))?(?: (?:in|on|of|for)(?: \w+){1,3})?(?: please)?\W*$)
    |i (?:don'?t|do not) (?:want|like)|i (?:hate|dislike)|no longer""",
    "不要(?!忘)|(?<![区分特类级识个性告差])别(?![的人名忘])再?|禁止|不许|不准|不用|不再|不需要|无需|不应该|避免",
)
REJECTS = _pattern(
    r"instead of|rather than|and not|(?<=, )not|(?<=, )never|without(?= \w+ing)", "而不是|而非"
)
CONTRASTS = re.compile(
    r"(?i)[^,?]{2,80}, not [^,?]+$"
    r"|(?!(?:do|is|it's|that's|i'm|still|why)\b)\S+ not (?!\w+(?:ing|ed)\b)[\w`-]+\W*$"
)
"""A whole sentence, such as "tabs, not spaces"."""
OBLIGES = _pattern(r"(?<!it )(?<!this )(?<!that )(?<!there )(?:should|must)|please\W*$", "应该")
SWITCHES = re.compile(
    r"(?i)\b(?:we(?:'ve| have)? )?(?:switch|mov|migrat)\w* (?:away )?(?:from|off) (\S+) to (\S+)"
    r"|(?:从|把) ?([^，。 ]{1,20}) ?(?:改成|换成|改为|迁移到) ?([^，。 ]{1,20})"
)
ALLOWS = _pattern(
    r"you (?:can|may)|(?:it's|it is|is|are) (?:fine|ok|okay|allowed)|feel free|go ahead and",
    "可以|允许|没关系",
)
FOR_THE_MOMENT = _pattern(
    r"""for now|yet|right now|this time|this once|for the moment|today|here|this one
    |(?:in|on|for) this (?:branch|case|change|commit|pr|file|task)
    |(?:don'?t|do not) (?:worry|know|see|think|understand|get|mind|have|care|remember)
    |never ?mind|no (?:idea|problem|worries|wait|thanks|changes?|luck|output|i|it|that|not)""",
    "先不|先别|暂时|这次|这里|今天|等一下|不用了|不用管|不用担心",
)
SETS_A_TASK = _pattern(
    r"""fix|review|(?:double )?check|(?:take|have) a (?:\w+ )?look|look|explain|debug|investigate
    |analy[sz]e|tell|show|give|list|help|address|resolve|find|figure|go|start|continue|try""",
    "修复|解决|检查|看|分析|解释|排查|审查|继续|实现",
)
"""At the start of a request: it says what to work on, and not how."""
MANNER = re.compile(r"(?i)\b(?:with|using|via) ((?:[\w`-]+ ?){1,2})\W*$")
"""The end of such a request may still say how."""
THEMES = {
    "keep it simple": _pattern(
        r"""simplest|simplify|simpler|keep (?:it|this|things) (?:simple|minimal)
        |over-?(?:engineer|complicat)\w*|too (?:complex|complicated)""",
        "简单[点些一]|简化|过度设计|太复杂",
    ),
    "do not repeat code": _pattern(
        r"(?:de-?)?duplicat\w+|copy-?past\w+|re-?us(?:e|ing) (?:the )?existing",
        "重复(?:的)?代码|复用",
    ),
    "be brief": _pattern(
        r"""(?:be|more|keep \w+) (?:concise|brief|succinct|terse|short)
        |(?:too|less) (?:verbose|wordy)""",
        "简洁|简短|啰嗦",
    ),
    "talk first": _pattern(
        r"""before (?:you )?(?:do|chang|implement|edit|touch)\w* any\w+
        |(?:ask|tell) me (?:first|before)
        |(?:don'?t|do not) (?:change|edit|implement|do) anything|just (?:tell me|let me know)
        |(?:suggestions?|options|propose|discuss)(?: \w+)? first|let'?s discuss""",
        "先(?:别|不要)(?:改|动|写)|先(?:讨论|问我|给.{0,4}方案)",
    ),
    "test first": _pattern(
        r"""(?:write|add|create) (?:\w+ ){0,3}tests? first|failing tests? first|tdd
        |first (?:write|add|create|craft) (?:\w+ ){0,2}tests?
        |tests?(?:\W|which|that){1,9}should fail""",
        "先(?:写|补|加).{0,4}测试",
    ),
}
"""What people commonly want of any agent, and say in words that have nothing in common."""
POINTS = _pattern("this|that|it|these|those|them|there", "这|那|它")
"""At something that a reader of the rule will not see."""
NOT_THE_USERS = _pattern(
    r"(?:high|medium|low) severity|consider \w+ing|^you are an?|^<\w+", "严重程度|^你是一[个名位]"
)
"""A pasted review, a role for the agent, or a client's markup."""

EMPTY = frozenset(
    query_terms(
        """all also again always another anything actually already am avoid back better bit both
        definitely don dont didn doesn isn each else even ever everything first forget forward
        future go going good here hmm how however instead just keep keeps kind know later let lets
        like ll m d re ve maybe make more most much must need never new next no not now off ok okay
        once one only other out over own please prefer probably quick really remember right said
        same see some something still stop such sure take thanks thing think time told too try two
        up us very want way well while yeah yes yet get got put give have does able every rather"""
    )
)
"""Terms that say nothing of what is wanted."""

USE = "us"
"""The stem of "use"."""
CHORES = frozenset(
    query_terms(
        """add address analyse analyze branch bug build change check code codebase comment commit
        conflict continue create current debug double error explain fail failure feature feedback
        file find fix function git help implement investigate issue last latest line list
        local look main master merge method move open origin parent plan pr problem pull push read
        rebase remote remove repo request resolve respond review run set show start step tell
        update use work write"""
    )
)
"""What any task is made of. A request of nothing but these is a task, however often it is made."""

LIGHT_VERBS = frozenset(query_terms("add create include leave run use write"))
"""What is forbidden comes after these."""
PRACTICES = frozenset(
    query_terms(
        """test docs document documentation docstring changelog lint linter format formatter
        typecheck annotation hint"""
    )
)
"""What may go with any task, so that asking for it again and again is a rule."""
DELIVERY = frozenset(query_terms("branch commit issue merge pr mr pull push rebase ticket reply"))
"""How work is handed in."""

CHINESE_EMPTY = """一下 一个 一些 这个 那个 这些 我们 你们 时候 之前 之后 以后 今后 每次
    总是 一律 永远 务必 必须 记住 记得 说过 统一 帮我 麻烦 能不能 可以 应该 需要
    希望 不要 然后 另外 还有 顺便 所有 任何 什么 怎么 已经 东西 忘了 项目
    请 把 的 了 吧 吗 呢 啊 都 也 就 再 先 要 得 给 我 你 和 在 里 是 又 个 别""".split()
_TRANSLATIONS = {
    "use": "使用 改用 换成 用",
    "add": "添加 加上 加 补上 补",
    "run": "运行 执行 跑",
    "fix": "修复 解决 处理",
    "change": "修改 改动 改",
    "check": "检查 看看 看 分析 审查",
    "write": "写 实现",
    "create": "创建 新建",
    "update": "更新",
    "commit": "提交",
    "push": "推送",
    "merge": "合并",
    "conflict": "冲突",
    "branch": "分支",
    "code": "代码 函数 文件 功能",
    "error": "问题 报错 错误 失败",
    "reply": "回答 回复 说",
    "continue": "继续",
    "test": "测试",
    "document": "文档",
    "format": "格式化",
    "changelog": "更新日志",
}
CHINESE_TERMS = {
    word: query_terms(english)[0]
    for english, words in _TRANSLATIONS.items()
    for word in words.split()
}
"""Chinese has no spaces, so these words are cut out first. Each stands for a term above."""
