apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailspan
spec:
  # No `replicas`: the autoscaler owns that number.
  selector:
    matchLabels:
      app.kubernetes.io/name: tailspan
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tailspan
      annotations:
        # Otherwise the log's emptyDir keeps the cluster autoscaler from removing the node.
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: log
    spec:
      # 10 s of preStop, 600 s of drain, 10 s to flush telemetry, and 10 s to spare.
      terminationGracePeriodSeconds: 630
      automountServiceAccountToken: false
      # Otherwise the Service's name would become TAILSPAN_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tailspan
      containers:
        - name: tailspan
          # Build it from the Dockerfile and push it to your own registry.
          image: registry.example.com/tailspan:0.3.0
          env:
            - name: TAILSPAN_CONFIG
              value: /etc/tailspan/tailspan.yaml
            # Without it, each pod has its own cap, tasks, log and notifications.
            - name: TAILSPAN_DATABASE
              valueFrom:
                secretKeyRef:
                  name: tailspan-database
                  key: url
                  optional: true
            - name: TAILSPAN_ADMIN_TOKEN
              valueFrom:
                secretKeyRef:
                  name: tailspan
                  key: admin-token
                  optional: true
            # - name: OTEL_EXPORTER_OTLP_ENDPOINT
            #   value: http://tempo.monitoring:4318
            # To push metrics as well, if that endpoint is a collector that takes them:
            # - name: OTEL_METRICS_EXPORTER
            #   value: otlp
          ports:
            - name: proxy
              containerPort: 4080
            - name: admin
              containerPort: 9464
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 5
            timeoutSeconds: 3
          # Patient, because a restart cuts every open stream.
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests keep coming until every node has heard that the pod is leaving.
            preStop:
              exec:
                command: [sleep, '10']
          resources:
            # No CPU limit: throttling would show up as gaps between tokens.
            requests:
              cpu: 500m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/tailspan
              readOnly: true
            - name: log
              mountPath: /data
      volumes:
        - name: config
          configMap:
            name: tailspan
        - name: log
          emptyDir:
            sizeLimit: 2Gi
