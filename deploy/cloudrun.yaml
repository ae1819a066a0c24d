# The relay as a Cloud Run sidecar: gcloud run services replace deploy/cloudrun.yaml
# Replace the two images, the project and the service account.
#
# Cloud Run's disk does not outlive the instance. Points that are still in the spool when
# the instance stops are lost.
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: shop
spec:
  template:
    metadata:
      annotations:
        run.googleapis.com/container-dependencies: '{"shop": ["tsgate"]}'
        # The relay sends and retries between requests, so it needs CPU then.
        run.googleapis.com/cpu-throttling: "false"
    spec:
      serviceAccountName: shop@my-project.iam.gserviceaccount.com # needs roles/monitoring.metricWriter
      containers:
        # Each instance must write series of its own: the application's resource needs
        # service.instance.id or faas.instance, which Google's resource detector sets.
        - name: shop
          image: example.com/shop:latest
          ports:
            - containerPort: 8080
          env:
            - name: OTEL_EXPORTER_OTLP_METRICS_PROTOCOL
              value: http/protobuf
            - name: OTEL_EXPORTER_OTLP_METRICS_ENDPOINT
              value: http://127.0.0.1:4318/v1/metrics
        - name: tsgate
          image: example.com/tsgate:latest
          args:
            - serve
            - --project=my-project
            - --spool-size=64MiB
            # The startup probe cannot reach loopback. Cloud Run sends requests from outside
            # only to the container that declares a port, so do not declare one here.
            - --http=0.0.0.0:4318
            - --allow-unauthenticated
          env:
            # The spool is in memory too, and counts against the container's limit.
            - name: GOMEMLIMIT
              value: 100MiB
          startupProbe:
            httpGet: {path: /tsgate/health, port: 4318}
            periodSeconds: 1
            failureThreshold: 30
          resources:
            limits: {cpu: "1", memory: 256Mi}
          volumeMounts:
            - {name: spool, mountPath: /var/lib/tsgate}
      volumes:
        - name: spool
          emptyDir: {medium: Memory, sizeLimit: 128Mi}
