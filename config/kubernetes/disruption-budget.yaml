apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tailspan
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tailspan
