apiVersion: v1
kind: Service
metadata:
  name: tailspan
spec:
  selector:
    app.kubernetes.io/name: tailspan
  ports:
    - name: proxy
      port: 4080
      targetPort: proxy
