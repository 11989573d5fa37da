# The live page, for `publicUrl`. Any pod shows the records of all. Never scrape through this: each pod has its own metrics.
apiVersion: v1
kind: Service
metadata:
  name: tailspan-page
spec:
  selector:
    app.kubernetes.io/name: tailspan
  # An open page then keeps to one pod's open streams.
  sessionAffinity: ClientIP
  ports:
    - name: page
      port: 9464
      targetPort: admin
