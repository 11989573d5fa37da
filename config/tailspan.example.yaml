# yaml-language-server: $schema=./tailspan.schema.json
#
#   tailspan validate tailspan.yaml
#   tailspan serve --config tailspan.yaml
#
# Every key is optional; docs/config.md lists them all. SIGHUP reloads upstreams and budgets.

listen: 127.0.0.1:4080 # the base URL for your SDK
admin: 127.0.0.1:9464 # metrics, probes and the live page
drain: 10m # how long open streams may run on after SIGTERM

log: # or `log: false`
  dir: .tailspan
  maxSize: 1GB # past this, the oldest files are deleted

upstreams:
  # No prefix: this one takes every path that the others do not.
  - name: openai
    url: https://api.openai.com/v1

  # Base URL http://127.0.0.1:4080/anthropic
  - name: anthropic
    url: https://api.anthropic.com
    prefix: /anthropic

  # Base URL http://127.0.0.1:4080/onprem/v1
  - name: onprem
    url: ${ONPREM_URL:-http://127.0.0.1:8000/v1}
    prefix: /onprem
    connectTimeout: 2s # then 504
    maxConcurrent: 8 # further requests queue...
    maxQueueWait: 2s # ...for this long, then get 429
    requestUsage: true # ask streams for their token counts

# The first budget that matches wins, so put the narrow ones first.
budgets:
  # A person is waiting: end a stalled stream, so that the app can retry.
  - name: chat
    match: { model: "gpt-4o*", app: support } # app is the x-tailspan-app header
    stall:
      firstToken: 10s
      gap: 5s
      action: abort # only at the two ceilings above; the others still just flag
    p95: { firstToken: 1s, total: 8s }
    p99: { firstToken: 3s }

  # Nobody is waiting: slow is fine, silent is not.
  - name: batch
    match: { upstream: onprem }
    stall:
      minTokensPerSecond: false
      total: 1h
    p95: { queue: 1s }

  # A step that the app reports itself; see docs/agents.md.
  - name: retrieval
    match: { stage: retrieval }
    p95: { total: 300ms }

  # All other requests. Write only the ceilings that you want to change: the defaults make room for
  # reasoning, tool calls, the flex tier and long replies, and a written one is taken at its word.
  - name: default
    stall:
      firstToken: 60s
      gap: 30s
      thinking: 4m
      minTokensPerSecond: 3
      window: 20s
      total: 1h
      client: 30s
      action: flag
    p95: { firstToken: 3s, task: 60s }

tasks:
  idle: 2m # an agent task ends after this long without a call
  infer: true # join calls that extend one conversation

# Further names are counted as "other" in metrics. The log keeps them all.
limits: { models: 100, apps: 20, stages: 50, labelSets: 300 }
