# The admin port is left out: each replica has its own figures, so it is scraped pod by pod.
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
