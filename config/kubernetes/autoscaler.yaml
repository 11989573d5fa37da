apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tailspan
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: tailspan
  minReplicas: 2
  # At most your smallest maxConcurrent: while the database is down, each pod keeps at least one slot.
  maxReplicas: 8
  metrics:
    # Of the 500m requested, so 0.4 of a core. A replica relays on one thread, and must never fill it.
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 80
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
