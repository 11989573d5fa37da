apiVersion: v1
kind: ConfigMap
metadata:
  name: tailspan
data:
  tailspan.yaml: |
    # When you raise this, raise terminationGracePeriodSeconds with it.
    drain: 10m
    # Where people open the live page. Without it, a notification's link needs `kubectl port-forward`.
    # publicUrl: https://tailspan.example.com
    log:
      maxSize: 1GB
    # Native histograms need a line in the scrape set-up too, and leave your own `_bucket` queries empty.
    # Read docs/kubernetes.md before you uncomment this.
    # metrics:
    #   native: true
    upstreams:
      - name: default
        # Put your provider or model server here.
        url: http://vllm:8000/v1
