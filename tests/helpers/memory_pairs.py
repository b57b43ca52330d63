"""Pairs of lessons, model-written. Each side is `summary | root cause | resolution`, or its
resolution alone under one shared story."""

# ruff: noqa: E501

STORY = "Requests to the orders service failed now and then | The client was set up badly"
STORY_ZH = "订单服务的请求在高峰期偶尔失败，排查了很久 | 客户端的配置有问题"

REWORDED = [
    (
        "Checkout tests were flaky because they shared one Redis database | Parallel tests shared the same Redis database | Give each test worker its own Redis database",
        "Flaky checkout tests came from a shared Redis database | The Redis database was shared by parallel tests | Each test worker should get its own Redis database",
    ),
    (
        "The Docker build failed on Apple Silicon | The base image had no arm64 variant | Pin the platform to linux/amd64 in the Dockerfile",
        "Building the Docker image broke on Apple Silicon machines | There is no arm64 variant of the base image | In the Dockerfile, pin the platform to linux/amd64",
    ),
    (
        "The connection pool ran dry under load | Connections were not released after an exception | Release the connection in a finally block",
        "Under load the connection pool was exhausted | After an exception, connections were never released | Always release connections in a finally block",
    ),
    (
        "Webhook signatures failed to verify | The body was parsed as JSON before the signature check | Verify the signature against the raw request body",
        "Verifying webhook signatures failed | JSON parsing of the body happened before the signature check | Check the signature against the raw body of the request",
    ),
    (
        "Large uploads were rejected by nginx with 413 | client_max_body_size was too small | Increase client_max_body_size to 50m",
        "nginx answered 413 for large uploads | The client_max_body_size limit was too small | Raise client_max_body_size to 50m",
    ),
    (
        "The build broke after urllib3 2.0 came out | botocore does not support urllib3 2.0 | Pin urllib3 to 1.26",
        "urllib3 2.0 broke the build | botocore doesn't support urllib3 2.0 | Pinned urllib3 to 1.26.",
    ),
    (
        "Dates were off by one day in reports | Timestamps were stored in local time | Store all timestamps in UTC",
        "Reports showed dates that were off by a day | The timestamps had been stored in local time | Timestamps must be stored in UTC",
    ),
    (
        "The migration locked the users table for minutes | The index was created without CONCURRENTLY | Create the index with CONCURRENTLY",
        "The users table was locked for minutes during the migration | Creating the index without CONCURRENTLY locks it | Use CONCURRENTLY when creating the index",
    ),
    (
        "Prices were rounded wrongly on invoices | Floats cannot represent cents exactly | Don't use floats for money; use Decimal",
        "Invoices had wrongly rounded prices | Cents cannot be represented exactly by floats | Use Decimal for money, never floats",
    ),
    (
        "CI failed since the tables were missing | The tests started on an empty schema | Run the migrations before the tests",
        "Tables were missing in CI, so it failed | The schema was empty when the tests started | Always run migrations before tests",
    ),
    (
        "The search box fired a request on each keystroke | The input handler had no debounce | Debounce the input handler by 300 ms",
        "Each keystroke in the search box fired a request | There was no debounce on the input handler | Added a 300 ms debounce to the input handler",
    ),
    (
        "Login redirected in a loop behind the proxy | The app ignored X-Forwarded-Proto | Trust the X-Forwarded-Proto header from the proxy",
        "Behind the proxy, login got stuck in a redirect loop | X-Forwarded-Proto was ignored by the app | Make the app trust the proxy's X-Forwarded-Proto header",
    ),
    (
        "The worker leaked memory overnight | Event listeners were added on every reconnect | Remove the old listeners on reconnect",
        "Overnight the worker's memory leaked | Every reconnect added event listeners | On reconnect, remove old listeners",
    ),
    (
        "The install failed in the monorepo | npm cannot resolve workspace links | Use pnpm instead of npm",
        "Installing failed in the monorepo | Workspace links cannot be resolved by npm | Use pnpm rather than npm",
    ),
    (
        "The cron job sent each email twice | Two replicas both ran the scheduler | Guard the scheduler with an advisory lock",
        "Emails from the cron job were sent twice | The scheduler ran in both replicas | The scheduler is now guarded by an advisory lock",
    ),
    (
        "The page hydrated with a mismatch warning | Date.now() was called during render | Move Date.now() into useEffect",
        "There was a hydration mismatch warning on the page | Render called Date.now() | Moved the Date.now() call into useEffect",
    ),
    (
        "高并发时数据库连接池被耗尽，接口全部超时 | 异常发生后连接没有释放 | 在 finally 中释放连接",
        "接口全部超时，因为高并发时数据库连接池耗尽了 | 发生异常后没有释放连接 | 应该在 finally 中把连接释放",
    ),
    (
        "报表里的日期总是差一天，用户多次反馈 | 时间戳按本地时间存储 | 时间戳统一用 UTC 存储",
        "用户多次反馈报表的日期差了一天 | 存储时间戳时用了本地时间 | 统一使用 UTC 存储时间戳",
    ),
    (
        "上传大文件时 nginx 返回 413 错误 | client_max_body_size 太小 | 把 client_max_body_size 调大到 50m",
        "nginx 在上传大文件的时候返回了 413 错误 | client_max_body_size 的值太小 | 将 client_max_body_size 调大到 50m",
    ),
    (
        "发票上的金额出现舍入误差，对账对不上 | 浮点数无法精确表示金额 | 金额不要用浮点数，要用 Decimal",
        "对账对不上，因为发票金额有舍入误差 | 金额无法用浮点数精确表示 | 金额使用 Decimal，不要使用浮点数",
    ),
    (
        "定时任务把每封邮件都发送了两次给用户 | 两个副本都运行了调度器 | 给调度器加分布式锁",
        "用户的每封邮件都被定时任务发送了两次 | 调度器在两个副本上都运行 | 为调度器加上分布式锁",
    ),
    (
        "Der Export brach bei großen Dateien ab | Die Datei wurde komplett in den Speicher geladen | Die Datei zeilenweise streamen",
        "Bei großen Dateien brach der Export ab | Die Datei wurde komplett in den Speicher geladen | Zeilenweise die Datei streamen",
    ),
    (
        "Las fechas del informe salían con un día de retraso | Las fechas se guardaban en hora local | Guardar las fechas en UTC",
        "En el informe las fechas salían con retraso de un día | Se guardaban las fechas en hora local | Guardar las fechas en UTC.",
    ),
    (
        "Тесты падали из-за общей базы данных | Тесты использовали одну базу | Создавать отдельную базу для каждого теста",
        "Из-за общей базы данных падали тесты | Тесты использовали одну базу | Для каждого теста создавать отдельную базу",
    ),
]

_ADVICE = [
    ("Use connection pooling", "Don't use connection pooling"),
    ("Use connection pooling", "Do not use connection pooling"),
    ("Use connection pooling", "Avoid connection pooling"),
    ("Use connection pooling", "Connection pooling must not be used"),
    ("Use connection pooling", "Connection pooling is harmful"),
    ("Use connection pooling", "Stop using connection pooling"),
    ("Use connection pooling", "Remove connection pooling"),
    ("Use connection pooling", "Disable connection pooling"),
    ("Retry the request", "Never, ever retry the request"),
    ("Retry the request", "Retry the request only if it is idempotent"),
    ("Retry failed reads, but not writes", "Retry failed writes, but not reads"),
    ("Always retry the request", "Rarely retry the request"),
    ("Pin httpx to 0.27", "Pin httpx to 0.28"),
    ("Pin httpx to 0.27", "Pin httpx to 0.27.2"),
    ("Require httpx>=0.27 in the client", "Require httpx<0.27 in the client"),
    ("Upgrade the client to Node 18", "Upgrade the client to Node 20"),
    ("Upgrade the client to v2", "Upgrade the client to v3"),
    ("Upgrade the client to 2.0", "Downgrade the client to 2.0"),
    ("Set the timeout to 30 s", "Set the timeout to 30 ms"),
    ("Set retries to 3 and the timeout to 10", "Set retries to 10 and the timeout to 3"),
    ("Set keepalive to true", "Set keepalive to false"),
    ("Set the pool limit to 1", "Set the pool limit to -1"),
    ("Run the client with -f", "Run the client with -F"),
    ("Use requests for the client", "Use httpx for the client"),
    ("Write the client in Go", "Write the client in Rust"),
    ("Write the client in C++", "Write the client in C#"),
    ("Build the client with make", "Build the client with just"),
    ("Use pnpm instead of npm", "Use npm instead of pnpm"),
    ("Prefer httpx over requests", "Prefer requests over httpx"),
    ("Replace httpx with requests", "Replace requests with httpx"),
    ("Migrate from REST to gRPC", "Migrate from gRPC to REST"),
    ("Migrate the client from gRPC", "Migrate the client to gRPC"),
    ("Flush the cache before the deploy", "Flush the cache after the deploy"),
    ("Flush the cache before the deploy", "Deploy before flushing the cache"),
    ("Flush the cache, then restart the worker", "Restart the worker, then flush the cache"),
    ("Flush the cache and restart the worker", "Restart the worker and flush the cache"),
    ("The gateway calls the worker", "The worker calls the gateway"),
    ("Enable keepalive on the client", "Disable keepalive on the client"),
    ("Turn keepalive on", "Turn keepalive off"),
    ("Increase the pool size", "Decrease the pool size"),
    ("Scale the workers up", "Scale the workers down"),
    ("Add the retry header", "Remove the retry header"),
    ("Keep the retry header", "Drop the retry header"),
    ("Keep the retry header", "Change the retry header"),
    ("Use the same client for each request", "Use a new client for each request"),
    ("Send it with GET", "Send it with PUT"),
    ("Send it with GET", "Send it with SET"),
    ("Put it in src/a/b.js", "Put it in src/b/a.js"),
    ("Run `a && b`", "Run `a || b`"),
    ("Send it with the token", "Send it without the token"),
    ("Require a token and a certificate", "Require a token or a certificate"),
    ("Call connect_sync() at start", "Call connect_async() at start"),
    ("The gateway calls the worker", "The gateway is called by the worker"),
    ("Flush the cache before the deploy", "Before flushing the cache, deploy"),
    ("Set retries to 3 and the timeout to 10", "Use 10 retries and a 3 timeout"),
    ("Verbindungen wiederverwenden", "Verbindungen nicht wiederverwenden"),
    ("Utiliser le cache local", "Ne pas utiliser le cache local"),
    ("Usar la caché local", "Evitar usar la caché local"),
    ("Gunakan cache lokal", "Jangan gunakan cache lokal"),
    ("Использовать пул соединений", "Не использовать пул соединений"),
    ("キャッシュを使用する", "キャッシュを使用しない"),
    ("캐시를 사용하세요", "캐시를 사용하지 마세요"),
]
_ADVICE_ZH = [
    ("客户端使用连接池", "客户端不要使用连接池"),
    ("客户端使用连接池", "客户端禁用连接池"),
    ("开启客户端的长连接", "关闭客户端的长连接"),
    ("把连接池的容量调大", "把连接池的容量调小"),
    ("把 httpx 固定在 0.27", "把 httpx 固定在 0.28"),
    ("最多重试三次请求", "最多重试五次请求"),
    ("先清空缓存，再重启服务", "先重启服务，再清空缓存"),
    ("在部署之前清空缓存", "在部署之后清空缓存"),
    ("用 pnpm 代替 npm", "用 npm 代替 pnpm"),
    ("从轮询迁移到推送", "从推送迁移到轮询"),
    ("读请求要重试，写请求不要重试", "写请求要重试，读请求不要重试"),
    ("把客户端升级到 2.0", "把客户端降级到 2.0"),
]
DIFFERENT = [
    *((f"{STORY} | {a}", f"{STORY} | {b}") for a, b in _ADVICE),
    *((f"{STORY_ZH} | {a}", f"{STORY_ZH} | {b}") for a, b in _ADVICE_ZH),
    (
        "The redis pool ran dry under heavy load | The pool was too small | Increase the pool size",
        "The postgres pool ran dry under heavy load | The pool was too small | Increase the pool size",
    ),
    (
        "The build fails on Python 3.11 in CI | A wheel is missing | Install the compiler toolchain",
        "The build fails on Python 3.12 in CI | A wheel is missing | Install the compiler toolchain",
    ),
    (
        "Avatars stayed stale after an upload | The CDN kept the old image | Clear the cache",
        "The compiler reported phantom type errors | Incremental state was corrupt | Clear the cache",
    ),
    (
        "The worker hangs when the queue is empty | The poll blocks for ever | Add a poll timeout",
        "The worker hangs when the queue is not empty | The poll blocks for ever | Add a poll timeout",
    ),
]
