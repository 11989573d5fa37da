# Made by `npm run generate` from generators/rules.ts. Runbooks: docs/alerts.md.
groups:
  - name: tailspan
    rules:
      - record: objective:tailspan_allowance:ratio
        expr: |-
          0.50 * group by (job, budget, measure, percentile) (tailspan_objective_seconds{percentile="0.5"})
          or 0.05 * group by (job, budget, measure, percentile) (tailspan_objective_seconds{percentile="0.95"})
          or 0.01 * group by (job, budget, measure, percentile) (tailspan_objective_seconds{percentile="0.99"})
      - record: objective:tailspan_samples:increase5m
        expr: sum by (job, budget, measure, percentile) (increase(tailspan_objective_samples_total[5m]))
      - record: objective:tailspan_samples_over:increase5m
        expr: sum by (job, budget, measure, percentile) (increase(tailspan_objective_samples_total{result="over"}[5m]))
      - record: objective:tailspan_samples:increase15m
        expr: sum by (job, budget, measure, percentile) (increase(tailspan_objective_samples_total[15m]))
      - record: objective:tailspan_samples_over:increase15m
        expr: sum by (job, budget, measure, percentile) (increase(tailspan_objective_samples_total{result="over"}[15m]))
      - record: objective:tailspan_samples:increase1h
        expr: sum by (job, budget, measure, percentile) (increase(tailspan_objective_samples_total[1h]))
      - record: objective:tailspan_samples_over:increase1h
        expr: sum by (job, budget, measure, percentile) (increase(tailspan_objective_samples_total{result="over"}[1h]))
      - alert: TailspanStreamStalled
        expr: |-
          sum by (job, budget, kind, upstream, gen_ai_request_model) (
            # All stalls of a young process are recent, even those before its first scrape.
            (tailspan_model_stalls_total > 0 and on (job, instance) (time() - process_start_time_seconds < 300))
            # So are those of a series that was born after a scrape within the window.
            or (tailspan_model_stalls_total unless tailspan_model_stalls_total offset 5m
              and count_over_time(tailspan_model_stalls_total[5m])
                < on (job, instance) group_left () max by (job, instance) (count_over_time(tailspan_stalled_streams{kind="gap"}[5m])))
            or round(increase(tailspan_model_stalls_total[5m])) > 0
          )
          # This counter names no model, but is born at 0 and so misses nothing.
          or on (job, budget, kind) sum by (job, budget, kind) (
            (tailspan_stalls_total > 0 and on (job, instance) (time() - process_start_time_seconds < 300))
            or round(increase(tailspan_stalls_total[5m])) > 0
          )
          # A stream that stays stalled keeps the alert firing.
          or on (job, kind) sum by (job, kind) (tailspan_stalled_streams) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ if $labels.budget }}{{ $value | printf "%.0f" }} {{ $labels.kind }} stall(s){{ if $labels.gen_ai_request_model }} of model {{ $labels.gen_ai_request_model }}{{ end }}{{ if $labels.upstream }} on upstream {{ $labels.upstream }}{{ end }} in budget {{ $labels.budget }} in the last 5m{{ else }}{{ $value | printf "%.0f" }} open stream(s) still in a {{ $labels.kind }} stall{{ end }}'
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan-stalls?from={{ query "vector(1000 * time() + -900000)" | first | value | printf "%.0f" }}&to={{ query "vector(1000 * time() + 300000)" | first | value | printf "%.0f" }}{{ if $labels.budget }}&var-budget={{ $labels.budget | urlquery }}{{ end }}{{ if $labels.upstream }}&var-upstream={{ $labels.upstream | urlquery }}{{ end }}{{ if $labels.gen_ai_request_model }}{{ if ne $labels.gen_ai_request_model "other" }}&var-model={{ $labels.gen_ai_request_model | urlquery }}{{ end }}{{ end }}'
          runbook: docs/alerts.md#tailspanstreamstalled
      - alert: TailspanObjectiveFastBurn
        expr: |-
          objective:tailspan_samples_over:increase15m / objective:tailspan_samples:increase15m > 5 * objective:tailspan_allowance:ratio
          and objective:tailspan_samples_over:increase5m / objective:tailspan_samples:increase5m > 5 * objective:tailspan_allowance:ratio
          # Enough samples, and three standard deviations more of them over than chance would give.
          and objective:tailspan_samples:increase15m >= 20
          and objective:tailspan_samples_over:increase15m >= 5
          and objective:tailspan_samples_over:increase15m > objective:tailspan_samples:increase15m * objective:tailspan_allowance:ratio
            + 3 * sqrt(objective:tailspan_samples:increase15m * objective:tailspan_allowance:ratio * (1 - objective:tailspan_allowance:ratio))
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.measure }} samples in budget {{ $labels.budget }} were over the {{ $labels.percentile }} objective in the last 15m, more than 5 times its allowance"
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now&var-budget={{ $labels.budget | urlquery }}&var-percentile={{ $labels.percentile | urlquery }}'
          runbook: docs/alerts.md#tailspanobjectivefastburn
      - alert: TailspanObjectiveSlowBurn
        expr: |-
          objective:tailspan_samples_over:increase1h / objective:tailspan_samples:increase1h > 1.25 * objective:tailspan_allowance:ratio
          and objective:tailspan_samples_over:increase15m / objective:tailspan_samples:increase15m > 1.25 * objective:tailspan_allowance:ratio
          # Enough samples, and three standard deviations more of them over than chance would give.
          and objective:tailspan_samples:increase1h >= 20
          and objective:tailspan_samples_over:increase1h >= 5
          and objective:tailspan_samples_over:increase1h > objective:tailspan_samples:increase1h * objective:tailspan_allowance:ratio
            + 3 * sqrt(objective:tailspan_samples:increase1h * objective:tailspan_allowance:ratio * (1 - objective:tailspan_allowance:ratio))
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.measure }} samples in budget {{ $labels.budget }} were over the {{ $labels.percentile }} objective in the last 1h, more than 1.25 times its allowance"
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now&var-budget={{ $labels.budget | urlquery }}&var-percentile={{ $labels.percentile | urlquery }}'
          runbook: docs/alerts.md#tailspanobjectiveslowburn
      - alert: TailspanUpstreamErrors
        expr: |-
          (sum by (job, upstream) (increase(tailspan_upstream_unanswered_total[10m])) >= 5)
          / sum by (job, upstream) (increase(tailspan_upstream_requests_total[10m])) > 0.05
          or (sum by (job, upstream) (increase(tailspan_upstream_requests_total{outcome=~"upstream_error|unreachable"}[10m])) >= 5)
          / sum by (job, upstream) (increase(tailspan_upstream_requests_total[10m])) > 0.05
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to upstream {{ $labels.upstream }} got an error or no reply in the last 10m"
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now&var-upstream={{ $labels.upstream | urlquery }}'
          runbook: docs/alerts.md#tailspanupstreamerrors
      - alert: TailspanStreamsTruncated
        expr: |-
          (sum by (job, upstream) (increase(tailspan_upstream_requests_total{outcome=~"truncated"}[10m])) >= 3)
          / sum by (job, upstream) (increase(tailspan_upstream_requests_total[10m])) > 0.01
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to upstream {{ $labels.upstream }} were cut short in the last 10m"
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now&var-upstream={{ $labels.upstream | urlquery }}'
          runbook: docs/alerts.md#tailspanstreamstruncated
      - alert: TailspanRequestsRejected
        expr: |-
          (sum by (job, upstream) (increase(tailspan_upstream_requests_total{outcome=~"rejected"}[10m])) >= 3)
          / sum by (job, upstream) (increase(tailspan_upstream_requests_total[10m])) > 0.01
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to upstream {{ $labels.upstream }} were turned away by tailspan's queue in the last 10m"
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now&var-upstream={{ $labels.upstream | urlquery }}'
          runbook: docs/alerts.md#tailspanrequestsrejected
      - alert: TailspanQueueSaturated
        expr: sum by (job, upstream) (tailspan_queue_depth) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | printf \"%.0f\" }} request(s) are waiting for upstream {{ $labels.upstream }} in tailspan's queue, which has not been seen empty for 10m"
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now&var-upstream={{ $labels.upstream | urlquery }}'
          runbook: docs/alerts.md#tailspanqueuesaturated
      - alert: TailspanReplicaResting
        expr: max by (job, upstream, replica) (tailspan_replica_resting) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Replica {{ $labels.replica }} of upstream {{ $labels.upstream }} has been resting for 2m; others carry its load
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now&var-upstream={{ $labels.upstream | urlquery }}'
          runbook: docs/alerts.md#tailspanreplicaresting
      - alert: TailspanFallbackInUse
        expr: |-
          max by (job, upstream) (min by (job, instance, upstream) (tailspan_replica_resting{replica!="fallback"})) > 0
          # With no traffic, nothing tests an upstream, and it would rest for ever.
          and sum by (job, upstream) (increase(tailspan_attempts_total{replica="fallback"}[5m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Upstream {{ $labels.upstream }} keeps failing, so its traffic has moved to the fallback
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now&var-upstream={{ $labels.upstream | urlquery }}'
          runbook: docs/alerts.md#tailspanfallbackinuse
      - alert: TailspanHedgeLimitExhausted
        expr: round(sum by (job, budget) (increase(tailspan_hedges_skipped_total{reason="limit"}[10m]))) >= 5
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | printf "%.0f" }} request(s) in budget {{ $labels.budget }} got no second attempt in the last 10m, because its hedge limit was used up'
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now&var-budget={{ $labels.budget | urlquery }}'
          runbook: docs/alerts.md#tailspanhedgelimitexhausted
      - alert: TailspanCachedShareDropped
        expr: |-
          # Some providers give no count for a miss, so a new process may have no series of cached tokens.
          (sum by (job, upstream, gen_ai_request_model, app) (increase(tailspan_tokens_total{type="cached", source="reported"}[15m]))
            or 0 * sum by (job, upstream, gen_ai_request_model, app) (increase(tailspan_tokens_total{type="input", source="reported"}[15m])))
          / sum by (job, upstream, gen_ai_request_model, app) (increase(tailspan_tokens_total{type="input", source="reported"}[15m]))
          < 0.5 * (sum by (job, upstream, gen_ai_request_model, app) (increase(tailspan_tokens_total{type="cached", source="reported"}[6h] offset 15m))
            / sum by (job, upstream, gen_ai_request_model, app) (increase(tailspan_tokens_total{type="input", source="reported"}[6h] offset 15m)) >= 0.4)
          # Enough calls at both times, with prompts long enough to be cached.
          and sum by (job, upstream, gen_ai_request_model, app) (increase(tailspan_requests_total{outcome="ok"}[15m])) >= 50
          and sum by (job, upstream, gen_ai_request_model, app) (increase(tailspan_requests_total{outcome="ok"}[6h] offset 15m)) >= 50
          and sum by (job, upstream, gen_ai_request_model, app) (increase(tailspan_tokens_total{type="input", source="reported"}[15m]))
            >= 1024 * sum by (job, upstream, gen_ai_request_model, app) (increase(tailspan_requests_total{outcome="ok"}[15m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the input of model {{ $labels.gen_ai_request_model }}{{ if $labels.app }} for app {{ $labels.app }}{{ end }} came from the cache in the last 15m, under half of its share in the 6h before"
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now&var-upstream={{ $labels.upstream | urlquery }}&var-model={{ $labels.gen_ai_request_model | urlquery }}'
          runbook: docs/alerts.md#tailspancachedsharedropped
      - alert: TailspanTelemetryDropped
        expr: sum by (job, sink) (increase(tailspan_dropped_total[5m])) > 0
        for: 6m
        labels:
          severity: warning
        annotations:
          summary: 'The {{ $labels.sink }} sink keeps dropping telemetry: about {{ $value | printf "%.0f" }} item(s) in the last 5m'
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now'
          runbook: docs/alerts.md#tailspantelemetrydropped
      - alert: TailspanProxyDown
        expr: |-
          up{job="tailspan"} == 0
          # Under any other job name, a target is known by the metrics it served.
          or (up == 0 and on (job, instance) last_over_time(tailspan_stalled_streams{kind="gap"}[1d]))
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Proxy {{ $labels.instance }} has not answered a scrape for 2m
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now'
          runbook: docs/alerts.md#tailspanproxydown
      - alert: TailspanProxySilent
        expr: |-
          (0 < last_over_time(tailspan_last_push_time_seconds[1h]) < time() - 180)
          # A restarted proxy is a new instance, so the alert ends once as many have started as fell silent.
          unless on (job) count by (job) (0 < last_over_time(tailspan_last_push_time_seconds[1h]) < time() - 180) <= count by (job) (
            last_over_time(process_start_time_seconds[1h]) > on (job) group_left () min by (job) (0 < last_over_time(tailspan_last_push_time_seconds[1h]) < time() - 180))
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Proxy {{ $labels.instance }} has pushed no metrics for 5m, and did not exit in order
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now'
          runbook: docs/alerts.md#tailspanproxysilent
      - alert: TailspanProxiesGone
        expr: |-
          count by (job) (last_over_time(tailspan_stalled_streams{kind="gap"}[1h]))
          unless on (job) tailspan_stalled_streams{kind="gap"}
          # A target that is still listed is down, not gone.
          unless on (job) (up and on (job, instance) last_over_time(tailspan_stalled_streams{kind="gap"}[1h]))
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Job {{ $labels.job }} has had no proxy to scrape for 2m; it had {{ $value | printf "%.0f" }} in the last 1h
          dashboard: '{{ $externalLabels.grafana }}/d/tailspan?from={{ query "vector(1000 * time() + -3600000)" | first | value | printf "%.0f" }}&to=now'
          runbook: docs/alerts.md#tailspanproxiesgone
