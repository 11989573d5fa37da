# promtool test rules config/alerts.test.yml
# One sample a minute, the slowest scrape that the rules are meant for. A check with no exp_alerts is for silence.
# The clock starts at 0, so a link that looks back can begin below it.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: the first stall, over between two scrapes
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="llm",instance="a"}', values: '0x30' }
      - { series: 'tailspan_stalls_total{job="llm",instance="a",budget="chat",kind="gap"}', values: '0x9 1x20' }
      - { series: 'tailspan_stalled_streams{job="llm",instance="a",kind="gap"}', values: '0x30' }
    alert_rule_test:
      - { alertname: TailspanStreamStalled, eval_time: 9m }
      - alertname: TailspanStreamStalled
        eval_time: 10m
        exp_alerts: &one-stall
          - exp_labels: { severity: warning, job: llm, budget: chat, kind: gap }
            exp_annotations:
              summary: 1 gap stall(s) in budget chat in the last 5m
              dashboard: /d/tailspan-stalls?from=-300000&to=900000&var-budget=chat
              runbook: docs/alerts.md#tailspanstreamstalled
      - { alertname: TailspanStreamStalled, eval_time: 16m }

  - name: a new pod at the address of an old one
    interval: 1m
    input_series:
      - { series: 'tailspan_stalled_streams{job="llm",instance="a",pod="old",kind="gap"}', values: '0x7 stale' }
      - { series: 'tailspan_stalled_streams{job="llm",instance="a",pod="new",kind="gap"}', values: '_x8 0x20' }
      - { series: 'tailspan_stalls_total{job="llm",instance="b",budget="chat",kind="gap"}', values: '0x9 1x20' }
      - { series: 'tailspan_model_stalls_total{job="llm",instance="b",budget="batch",kind="gap"}', values: '3x30' }
    alert_rule_test:
      - { alertname: TailspanStreamStalled, eval_time: 10m, exp_alerts: *one-stall }

  - name: a stall before the first scrape
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="llm",instance="a"}', values: '_x10 570x20' }
      - { series: 'tailspan_stalls_total{job="llm",instance="a",budget="chat",kind="gap"}', values: '_x10 1x20' }
    alert_rule_test:
      - { alertname: TailspanStreamStalled, eval_time: 10m, exp_alerts: *one-stall }
      - { alertname: TailspanStreamStalled, eval_time: 16m }

  - name: a restart and a stall between two scrapes, which leave the counter as it was
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="llm",instance="a"}', values: '0x9 570x20' }
      - { series: 'tailspan_stalls_total{job="llm",instance="a",budget="chat",kind="gap"}', values: '1x30' }
    alert_rule_test:
      - { alertname: TailspanStreamStalled, eval_time: 9m }
      - { alertname: TailspanStreamStalled, eval_time: 10m, exp_alerts: *one-stall }

  - name: old stalls are no news to a Prometheus that has just arrived, nor after a restart
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="llm",instance="a"}', values: '_x10 0x4 870x10' }
      - { series: 'tailspan_stalls_total{job="llm",instance="a",budget="chat",kind="gap"}', values: '_x10 7x4 0x10' }
    alert_rule_test:
      - { alertname: TailspanStreamStalled, eval_time: 11m }
      - { alertname: TailspanStreamStalled, eval_time: 16m }

  - name: a stream that stays stalled
    interval: 1m
    input_series:
      - { series: 'tailspan_stalls_total{job="llm",instance="a",budget="chat",kind="gap"}', values: '0x9 1x30' }
      - { series: 'tailspan_stalled_streams{job="llm",instance="a",kind="gap"}', values: '0x9 1x19 0x10' }
    alert_rule_test:
      - { alertname: TailspanStreamStalled, eval_time: 10m, exp_alerts: *one-stall }
      - alertname: TailspanStreamStalled
        eval_time: 29m
        exp_alerts:
          - exp_labels: { severity: warning, job: llm, kind: gap }
            exp_annotations:
              summary: 1 open stream(s) still in a gap stall
              dashboard: /d/tailspan-stalls?from=840000&to=2040000
              runbook: docs/alerts.md#tailspanstreamstalled
      - { alertname: TailspanStreamStalled, eval_time: 30m }

  - name: a model's very first stall and a later one, each in one alert that names it and has a whole link
    interval: 1m
    external_labels: { grafana: 'https://grafana.example.com' }
    input_series:
      - { series: 'process_start_time_seconds{job="llm",instance="a"}', values: '0x40' }
      - { series: 'tailspan_stalled_streams{job="llm",instance="a",kind="gap"}', values: '0x40' }
      - { series: 'tailspan_stalls_total{job="llm",instance="a",budget="chat",kind="gap"}', values: '0x9 1x9 2x20' }
      - { series: 'tailspan_model_stalls_total{job="llm",instance="a",budget="chat",kind="gap",upstream="gpu",gen_ai_request_model="org/m&1"}', values: '_x10 1x9 2x20' }
    alert_rule_test:
      - { alertname: TailspanStreamStalled, eval_time: 9m }
      - alertname: TailspanStreamStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: llm, budget: chat, kind: gap, upstream: gpu, gen_ai_request_model: org/m&1 }
            exp_annotations:
              summary: 1 gap stall(s) of model org/m&1 on upstream gpu in budget chat in the last 5m
              dashboard: https://grafana.example.com/d/tailspan-stalls?from=-300000&to=900000&var-budget=chat&var-upstream=gpu&var-model=org%2Fm%261
              runbook: docs/alerts.md#tailspanstreamstalled
      - alertname: TailspanStreamStalled
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: warning, job: llm, budget: chat, kind: gap, upstream: gpu, gen_ai_request_model: org/m&1 }
            exp_annotations:
              summary: 1 gap stall(s) of model org/m&1 on upstream gpu in budget chat in the last 5m
              dashboard: https://grafana.example.com/d/tailspan-stalls?from=-120000&to=1080000&var-budget=chat&var-upstream=gpu&var-model=org%2Fm%261
              runbook: docs/alerts.md#tailspanstreamstalled
      - { alertname: TailspanStreamStalled, eval_time: 16m }
      - alertname: TailspanStreamStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: llm, budget: chat, kind: gap, upstream: gpu, gen_ai_request_model: org/m&1 }
            exp_annotations:
              summary: 1 gap stall(s) of model org/m&1 on upstream gpu in budget chat in the last 5m
              dashboard: https://grafana.example.com/d/tailspan-stalls?from=300000&to=1500000&var-budget=chat&var-upstream=gpu&var-model=org%2Fm%261
              runbook: docs/alerts.md#tailspanstreamstalled
      - { alertname: TailspanStreamStalled, eval_time: 26m }

  - name: a model's old stalls are no news when Prometheus arrives, or comes back after failed scrapes
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="llm",instance="a"}', values: '_x10 0x9 stale _x7 0x10' }
      - { series: 'tailspan_stalled_streams{job="llm",instance="a",kind="gap"}', values: '_x10 0x9 stale _x7 0x10' }
      - { series: 'tailspan_model_stalls_total{job="llm",instance="a",budget="chat",kind="gap",upstream="gpu",gen_ai_request_model="m"}', values: '_x10 7x9 stale _x7 7x10' }
    alert_rule_test:
      - { alertname: TailspanStreamStalled, eval_time: 10m }
      - { alertname: TailspanStreamStalled, eval_time: 12m }
      - { alertname: TailspanStreamStalled, eval_time: 28m }
      - { alertname: TailspanStreamStalled, eval_time: 30m }

  - name: a short rest, and then one that lasts, which two instances see
    interval: 1m
    input_series:
      - { series: 'tailspan_replica_resting{job="llm",instance="a",upstream="gpu",replica="gpu-1:8000"}', values: '0 1 1 0x6 1x9 0x5' }
      - { series: 'tailspan_replica_resting{job="llm",instance="b",upstream="gpu",replica="gpu-1:8000"}', values: '0x9 1x9 0x5' }
      - { series: 'tailspan_replica_resting{job="llm",instance="a",upstream="gpu",replica="gpu-2:8000"}', values: '0x25' }
    alert_rule_test:
      - { alertname: TailspanReplicaResting, eval_time: 2m }
      - alertname: TailspanReplicaResting
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: llm, upstream: gpu, replica: 'gpu-1:8000' }
            exp_annotations:
              summary: Replica gpu-1:8000 of upstream gpu has been resting for 2m; others carry its load
              dashboard: /d/tailspan?from=-2880000&to=now&var-upstream=gpu
              runbook: docs/alerts.md#tailspanreplicaresting
      - { alertname: TailspanReplicaResting, eval_time: 20m }

  - name: one replica of two rests, then both, and they are back; another upstream rests with no traffic
    interval: 1m
    input_series:
      - { series: 'tailspan_replica_resting{job="llm",instance="a",upstream="gpu",replica="gpu-1:8000"}', values: '0 1x12 0x6' }
      - { series: 'tailspan_replica_resting{job="llm",instance="a",upstream="gpu",replica="gpu-2:8000"}', values: '0x7 1x5 0x6' }
      - { series: 'tailspan_replica_resting{job="llm",instance="a",upstream="gpu",replica="fallback"}', values: '0x20' }
      - { series: 'tailspan_replica_resting{job="llm",instance="b",upstream="gpu",replica="gpu-1:8000"}', values: '0x20' }
      - { series: 'tailspan_attempts_total{job="llm",instance="a",upstream="gpu",replica="fallback",reason="failed",result="won"}', values: '0+5x20' }
      - { series: 'tailspan_replica_resting{job="llm",instance="a",upstream="idle",replica="gpu-3:8000"}', values: '1x20' }
      - { series: 'tailspan_attempts_total{job="llm",instance="a",upstream="idle",replica="fallback",reason="failed",result="won"}', values: '9x20' }
    alert_rule_test:
      - { alertname: TailspanFallbackInUse, eval_time: 7m }
      - alertname: TailspanFallbackInUse
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, job: llm, upstream: gpu }
            exp_annotations:
              summary: Upstream gpu keeps failing, so its traffic has moved to the fallback
              dashboard: /d/tailspan?from=-3120000&to=now&var-upstream=gpu
              runbook: docs/alerts.md#tailspanfallbackinuse
      - { alertname: TailspanFallbackInUse, eval_time: 14m }

  - name: one hedge over the limit among many unsafe ones, and then a limit that stays used up
    interval: 1m
    input_series:
      - { series: 'tailspan_hedges_skipped_total{job="llm",instance="a",budget="chat",reason="unsafe"}', values: '0+50x50' }
      - { series: 'tailspan_hedges_skipped_total{job="llm",instance="a",budget="chat",reason="limit"}', values: '0x4 1x14 4+3x14 46x15' }
    alert_rule_test:
      - { alertname: TailspanHedgeLimitExhausted, eval_time: 10m }
      - alertname: TailspanHedgeLimitExhausted
        eval_time: 32m
        exp_alerts:
          - exp_labels: { severity: warning, job: llm, budget: chat }
            exp_annotations:
              summary: 30 request(s) in budget chat got no second attempt in the last 10m, because its hedge limit was used up
              dashboard: /d/tailspan?from=-1680000&to=now&var-budget=chat
              runbook: docs/alerts.md#tailspanhedgelimitexhausted
      - { alertname: TailspanHedgeLimitExhausted, eval_time: 46m }

  - name: one of two instances misses a p95, and then recovers
    interval: 1m
    input_series:
      - { series: 'tailspan_objective_seconds{job="llm",instance="a",budget="chat",measure="total",percentile="0.95"}', values: '8x60' }
      - { series: 'tailspan_objective_seconds{job="llm",instance="b",budget="chat",measure="total",percentile="0.95"}', values: '8x60' }
      - { series: 'tailspan_objective_samples_total{job="llm",instance="a",budget="chat",measure="total",percentile="0.95",result="within"}', values: '0+6x60' }
      - { series: 'tailspan_objective_samples_total{job="llm",instance="b",budget="chat",measure="total",percentile="0.95",result="over"}', values: '0+4x30 120x29' }
    alert_rule_test:
      - alertname: TailspanObjectiveFastBurn
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: llm, budget: chat, measure: total, percentile: '0.95' }
            exp_annotations:
              summary: 40% of total samples in budget chat were over the 0.95 objective in the last 15m, more than 5 times its allowance
              dashboard: /d/tailspan?from=-2400000&to=now&var-budget=chat&var-percentile=0.95
              runbook: docs/alerts.md#tailspanobjectivefastburn
      - { alertname: TailspanObjectiveFastBurn, eval_time: 34m }
      - { alertname: TailspanObjectiveSlowBurn, eval_time: 46m }

  - name: each percentile has its own allowance, so 3% over misses a p99 and 40% meets a p50
    interval: 1m
    input_series:
      - { series: 'tailspan_objective_seconds{job="llm",budget="chat",measure="total",percentile="0.5"}', values: '2x70' }
      - { series: 'tailspan_objective_samples_total{job="llm",budget="chat",measure="total",percentile="0.5",result="within"}', values: '0+60x70' }
      - { series: 'tailspan_objective_samples_total{job="llm",budget="chat",measure="total",percentile="0.5",result="over"}', values: '0+40x70' }
      - { series: 'tailspan_objective_seconds{job="llm",budget="chat",measure="total",percentile="0.95"}', values: '8x70' }
      - { series: 'tailspan_objective_samples_total{job="llm",budget="chat",measure="total",percentile="0.95",result="within"}', values: '0+95x70' }
      - { series: 'tailspan_objective_samples_total{job="llm",budget="chat",measure="total",percentile="0.95",result="over"}', values: '0+5x70' }
      - { series: 'tailspan_objective_seconds{job="llm",budget="chat",measure="total",percentile="0.99"}', values: '9x70' }
      - { series: 'tailspan_objective_samples_total{job="llm",budget="chat",measure="total",percentile="0.99",result="within"}', values: '0+97x70' }
      - { series: 'tailspan_objective_samples_total{job="llm",budget="chat",measure="total",percentile="0.99",result="over"}', values: '0+3x70' }
    alert_rule_test:
      - { alertname: TailspanObjectiveFastBurn, eval_time: 70m }
      - alertname: TailspanObjectiveSlowBurn
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning, job: llm, budget: chat, measure: total, percentile: '0.99' }
            exp_annotations:
              summary: 3% of total samples in budget chat were over the 0.99 objective in the last 1h, more than 1.25 times its allowance
              dashboard: /d/tailspan?from=600000&to=now&var-budget=chat&var-percentile=0.99
              runbook: docs/alerts.md#tailspanobjectiveslowburn

  - name: few samples prove nothing, whether all 15 are over or 6 of 66
    interval: 1m
    input_series:
      - { series: 'tailspan_objective_seconds{job="llm",budget="rare",measure="task",percentile="0.95"}', values: '8x70' }
      - { series: 'tailspan_objective_samples_total{job="llm",budget="rare",measure="task",percentile="0.95",result="over"}', values: '0x55 1+1x14' }
      - { series: 'tailspan_objective_seconds{job="llm",budget="chat",measure="total",percentile="0.95"}', values: '8x70' }
      - { series: 'tailspan_objective_samples_total{job="llm",budget="chat",measure="total",percentile="0.95",result="within"}', values: '0+1x70' }
      - { series: 'tailspan_objective_samples_total{job="llm",budget="chat",measure="total",percentile="0.95",result="over"}', values: '0+0.1x70' }
    alert_rule_test:
      - { alertname: TailspanObjectiveFastBurn, eval_time: 70m }
      - { alertname: TailspanObjectiveSlowBurn, eval_time: 70m }

  - name: failures of each sort
    interval: 1m
    input_series:
      - { series: 'tailspan_upstream_requests_total{job="llm",instance="a",upstream="gpu",outcome="ok"}', values: '0+80x20' }
      - { series: 'tailspan_upstream_requests_total{job="llm",instance="a",upstream="gpu",outcome="upstream_error"}', values: '0+4x20' }
      - { series: 'tailspan_upstream_requests_total{job="llm",instance="b",upstream="gpu",outcome="unreachable"}', values: '0+4x20' }
      - { series: 'tailspan_upstream_requests_total{job="llm",instance="b",upstream="gpu",outcome="truncated"}', values: '0+2x20' }
      - { series: 'tailspan_upstream_requests_total{job="llm",instance="b",upstream="gpu",outcome="rejected"}', values: '0+10x20' }
    alert_rule_test:
      - alertname: TailspanUpstreamErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: llm, upstream: gpu }
            exp_annotations:
              summary: 8% of calls to upstream gpu got an error or no reply in the last 10m
              dashboard: /d/tailspan?from=-2700000&to=now&var-upstream=gpu
              runbook: docs/alerts.md#tailspanupstreamerrors
      - alertname: TailspanStreamsTruncated
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: llm, upstream: gpu }
            exp_annotations:
              summary: 2% of calls to upstream gpu were cut short in the last 10m
              dashboard: /d/tailspan?from=-2700000&to=now&var-upstream=gpu
              runbook: docs/alerts.md#tailspanstreamstruncated
      - alertname: TailspanRequestsRejected
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: llm, upstream: gpu }
            exp_annotations:
              summary: 10% of calls to upstream gpu were turned away by tailspan's queue in the last 10m
              dashboard: /d/tailspan?from=-2700000&to=now&var-upstream=gpu
              runbook: docs/alerts.md#tailspanrequestsrejected

  - name: a provider that hangs, so that no call ends in an error
    interval: 1m
    input_series:
      - { series: 'tailspan_upstream_requests_total{job="llm",upstream="gpu",outcome="ok"}', values: '0+50x10 500x10' }
      - { series: 'tailspan_upstream_requests_total{job="llm",upstream="gpu",outcome="client_closed"}', values: '0x10 30+30x10' }
      - { series: 'tailspan_upstream_requests_total{job="llm",upstream="gpu",outcome="aborted"}', values: '0x10 20+20x10' }
      - { series: 'tailspan_upstream_unanswered_total{job="llm",upstream="gpu"}', values: '0x10 50+50x10' }
    alert_rule_test:
      - { alertname: TailspanUpstreamErrors, eval_time: 10m }
      - alertname: TailspanUpstreamErrors
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, job: llm, upstream: gpu }
            exp_annotations:
              summary: 20% of calls to upstream gpu got an error or no reply in the last 10m
              dashboard: /d/tailspan?from=-2880000&to=now&var-upstream=gpu
              runbook: docs/alerts.md#tailspanupstreamerrors

  - name: lone failures on a quiet upstream, a small share on a busy one, and clients that hang up
    interval: 1m
    input_series:
      - { series: 'tailspan_upstream_requests_total{job="llm",upstream="quiet",outcome="upstream_error"}', values: '0x9 1x10' }
      - { series: 'tailspan_upstream_requests_total{job="llm",upstream="quiet",outcome="truncated"}', values: '0x9 1x10' }
      - { series: 'tailspan_upstream_requests_total{job="llm",upstream="quiet",outcome="rejected"}', values: '0x9 1x10' }
      - { series: 'tailspan_upstream_unanswered_total{job="llm",upstream="quiet"}', values: '0x9 1x10' }
      - { series: 'tailspan_upstream_unanswered_total{job="llm",upstream="busy"}', values: '0+30x20' }
      - { series: 'tailspan_upstream_requests_total{job="llm",upstream="busy",outcome="ok"}', values: '0+700x20' }
      - { series: 'tailspan_upstream_requests_total{job="llm",upstream="busy",outcome="client_closed"}', values: '0+300x20' }
      - { series: 'tailspan_upstream_requests_total{job="llm",upstream="busy",outcome="upstream_error"}', values: '0+20x20' }
      - { series: 'tailspan_upstream_requests_total{job="llm",upstream="busy",outcome="truncated"}', values: '0+5x20' }
      - { series: 'tailspan_upstream_requests_total{job="llm",upstream="busy",outcome="rejected"}', values: '0+5x20' }
    alert_rule_test:
      - { alertname: TailspanUpstreamErrors, eval_time: 15m }
      - { alertname: TailspanStreamsTruncated, eval_time: 15m }
      - { alertname: TailspanRequestsRejected, eval_time: 15m }

  - name: a burst that the queue absorbs, then a queue that stays
    interval: 1m
    input_series:
      - { series: 'tailspan_queue_depth{job="llm",instance="a",upstream="gpu"}', values: '9x8 0 4x15' }
      - { series: 'tailspan_queue_depth{job="llm",instance="b",upstream="gpu"}', values: '0x9 3x15' }
    alert_rule_test:
      - { alertname: TailspanQueueSaturated, eval_time: 12m }
      - alertname: TailspanQueueSaturated
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: llm, upstream: gpu }
            exp_annotations:
              summary: 7 request(s) are waiting for upstream gpu in tailspan's queue, which has not been seen empty for 10m
              dashboard: /d/tailspan?from=-2400000&to=now&var-upstream=gpu
              runbook: docs/alerts.md#tailspanqueuesaturated

  - name: one lost batch, then steady losses
    interval: 1m
    input_series:
      - { series: 'tailspan_dropped_total{job="llm",instance="a",sink="spans"}', values: '0x4 50x14 60+10x15' }
    alert_rule_test:
      - { alertname: TailspanTelemetryDropped, eval_time: 8m }
      - { alertname: TailspanTelemetryDropped, eval_time: 11m }
      - alertname: TailspanTelemetryDropped
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, job: llm, sink: spans }
            exp_annotations:
              summary: 'The spans sink keeps dropping telemetry: about 50 item(s) in the last 5m'
              dashboard: /d/tailspan?from=-1800000&to=now
              runbook: docs/alerts.md#tailspantelemetrydropped

  - name: a restart, then a proxy that stays down, beside a target that is not ours
    interval: 1m
    input_series:
      - { series: 'up{job="pods",instance="a"}', values: '1x4 0 1x3 0x30' }
      - { series: 'tailspan_stalled_streams{job="pods",instance="a",kind="gap"}', values: '0x4 stale 0x3 stale' }
      - { series: 'up{job="pods",instance="database"}', values: '0x40' }
    alert_rule_test:
      - { alertname: TailspanProxyDown, eval_time: 5m }
      - alertname: TailspanProxyDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical, job: pods, instance: a }
            exp_annotations:
              summary: Proxy a has not answered a scrape for 2m
              dashboard: /d/tailspan?from=-1200000&to=now
              runbook: docs/alerts.md#tailspanproxydown
      - { alertname: TailspanProxiesGone, eval_time: 40m }

  - name: of two pushing proxies one dies, and is replaced 20m later; elsewhere one exits in order
    interval: 1m
    input_series:
      - { series: 'tailspan_last_push_time_seconds{job="pods",instance="a"}', values: '1+60x5' }
      - { series: 'process_start_time_seconds{job="pods",instance="a"}', values: '0x5' }
      - { series: 'tailspan_last_push_time_seconds{job="pods",instance="b"}', values: '1+60x40' }
      - { series: 'process_start_time_seconds{job="pods",instance="b"}', values: '0x40' }
      - { series: 'tailspan_last_push_time_seconds{job="pods",instance="c"}', values: '_x25 1500+60x15' }
      - { series: 'process_start_time_seconds{job="pods",instance="c"}', values: '_x25 1450x15' }
      - { series: 'tailspan_last_push_time_seconds{job="scaled",instance="d"}', values: '1+60x5 0' }
    alert_rule_test:
      - { alertname: TailspanProxySilent, eval_time: 9m }
      - alertname: TailspanProxySilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: pods, instance: a }
            exp_annotations:
              summary: Proxy a has pushed no metrics for 5m, and did not exit in order
              dashboard: /d/tailspan?from=-2400000&to=now
              runbook: docs/alerts.md#tailspanproxysilent
      - { alertname: TailspanProxySilent, eval_time: 27m }

  - name: a proxy that never came up
    interval: 1m
    input_series:
      - { series: 'up{job="tailspan",instance="a"}', values: '0x5' }
    alert_rule_test:
      - alertname: TailspanProxyDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: tailspan, instance: a }
            exp_annotations:
              summary: Proxy a has not answered a scrape for 2m
              dashboard: /d/tailspan?from=-3480000&to=now
              runbook: docs/alerts.md#tailspanproxydown

  - name: one instance is scaled away, and later the last
    interval: 1m
    input_series:
      - { series: 'up{job="pods",instance="a"}', values: '1x4 stale' }
      - { series: 'tailspan_stalled_streams{job="pods",instance="a",kind="gap"}', values: '0x4 stale' }
      - { series: 'up{job="pods",instance="b"}', values: '1x19 stale' }
      - { series: 'tailspan_stalled_streams{job="pods",instance="b",kind="gap"}', values: '0x19 stale' }
      - { series: 'up{job="pods",instance="database"}', values: '1x30' }
    alert_rule_test:
      - { alertname: TailspanProxyDown, eval_time: 15m }
      - { alertname: TailspanProxiesGone, eval_time: 15m }
      - alertname: TailspanProxiesGone
        eval_time: 22m
        exp_alerts:
          - exp_labels: { severity: critical, job: pods }
            exp_annotations:
              summary: Job pods has had no proxy to scrape for 2m; it had 2 in the last 1h
              dashboard: /d/tailspan?from=-2280000&to=now
              runbook: docs/alerts.md#tailspanproxiesgone

  - name: a deploy breaks the cache after an hour, and the app is rolled back
    interval: 1m
    input_series:
      - { series: 'tailspan_requests_total{job="llm",upstream="u",gen_ai_request_model="m",app="agent",outcome="ok"}', values: '0+10x130' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="agent",type="input",source="reported"}', values: '0+100000x130' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="agent",type="cached",source="reported"}', values: '0+93000x60 5580000x40 5673000+93000x28' }
    alert_rule_test:
      - { alertname: TailspanCachedShareDropped, eval_time: 70m }
      - alertname: TailspanCachedShareDropped
        eval_time: 85m
        exp_alerts: &cache-broke
          - exp_labels: { severity: warning, job: llm, upstream: u, gen_ai_request_model: m, app: agent }
            exp_annotations:
              summary: 0% of the input of model m for app agent came from the cache in the last 15m, under half of its share in the 6h before
              dashboard: /d/tailspan?from=1500000&to=now&var-upstream=u&var-model=m
              runbook: docs/alerts.md#tailspancachedsharedropped
      - { alertname: TailspanCachedShareDropped, eval_time: 115m }

  - name: after a restart, a provider that gives no count for a miss leaves no cached series
    interval: 1m
    input_series:
      - { series: 'tailspan_requests_total{job="llm",upstream="u",gen_ai_request_model="m",app="agent",outcome="ok"}', values: '0+10x100' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="agent",type="input",source="reported"}', values: '0+100000x100' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="agent",type="cached",source="reported"}', values: '0+93000x60 stale' }
    alert_rule_test:
      - { alertname: TailspanCachedShareDropped, eval_time: 85m, exp_alerts: *cache-broke }

  - name: few calls, usage that stops, short prompts and a cache that never helped
    interval: 1m
    input_series:
      - { series: 'tailspan_requests_total{job="llm",upstream="u",gen_ai_request_model="m",app="quiet",outcome="ok"}', values: '0+2x100' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="quiet",type="input",source="reported"}', values: '0+100000x100' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="quiet",type="cached",source="reported"}', values: '0+93000x60 5580000x40' }
      - { series: 'tailspan_requests_total{job="llm",upstream="u",gen_ai_request_model="m",app="no-usage",outcome="ok"}', values: '0+10x100' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="no-usage",type="input",source="reported"}', values: '0+100000x60 6000000x40' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="no-usage",type="input",source="estimated"}', values: '_x60 0+100000x40' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="no-usage",type="cached",source="reported"}', values: '0+93000x60 5580000x40' }
      - { series: 'tailspan_requests_total{job="llm",upstream="u",gen_ai_request_model="m",app="short",outcome="ok"}', values: '0+10x100' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="short",type="input",source="reported"}', values: '0+100000x60 6002000+2000x39' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="short",type="cached",source="reported"}', values: '0+93000x60 5580000x40' }
      - { series: 'tailspan_requests_total{job="llm",upstream="u",gen_ai_request_model="m",app="uncached",outcome="ok"}', values: '0+10x100' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="uncached",type="input",source="reported"}', values: '0+100000x100' }
      - { series: 'tailspan_tokens_total{job="llm",upstream="u",gen_ai_request_model="m",app="uncached",type="cached",source="reported"}', values: '0+10000x60 600000x40' }
    alert_rule_test:
      - { alertname: TailspanCachedShareDropped, eval_time: 80m }
      - { alertname: TailspanCachedShareDropped, eval_time: 95m }

  - name: a stall of a model past the label limits, whose span has its real name
    interval: 1m
    input_series:
      - { series: 'tailspan_model_stalls_total{job="llm",instance="a",budget="chat",kind="gap",upstream="gpu",gen_ai_request_model="other"}', values: '0x19 1x5' }
    alert_rule_test:
      - alertname: TailspanStreamStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: llm, budget: chat, kind: gap, upstream: gpu, gen_ai_request_model: other }
            exp_annotations:
              summary: 1 gap stall(s) of model other on upstream gpu in budget chat in the last 5m
              dashboard: /d/tailspan-stalls?from=300000&to=1500000&var-budget=chat&var-upstream=gpu
              runbook: docs/alerts.md#tailspanstreamstalled
