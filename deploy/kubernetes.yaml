# The relay as a sidecar. It needs Kubernetes 1.29 or later.
# Replace the two images, the project and the service account.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-tsgate
data:
  # After an edit has reached the pod, reload the transforms:
  #   kubectl exec POD -c tsgate -- kill -HUP 1
  tsgate.yaml: |
    project: my-project
    spool-size: 512MiB
    shutdown-timeout: 25s
    transforms: []
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      serviceAccountName: shop # needs roles/monitoring.metricWriter
      # The application stops first, and the relay drains in the time that is left.
      terminationGracePeriodSeconds: 60
      securityContext:
        fsGroup: 65532
      initContainers:
        - name: tsgate
          image: example.com/tsgate:latest
          restartPolicy: Always # a sidecar: it starts before the application and stops after it
          args:
            - serve
            - --config=/etc/tsgate/tsgate.yaml
          # The kubelet sends an httpGet probe to the pod's address, and the relay listens on loopback only.
          # This wget ignores no_proxy, so -Y turns any proxy off.
          startupProbe:
            exec:
              command: [wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:4318/tsgate/health"]
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            exec:
              command: [wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:4318/tsgate/health"]
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: spool, mountPath: /var/lib/tsgate}
            # A file that is mounted with subPath would never be updated.
            - {name: tsgate-config, mountPath: /etc/tsgate, readOnly: true}
      containers:
        - name: shop
          image: example.com/shop:latest
          env:
            # Each pod must write series of its own, so its name goes into the resource.
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: service.name=shop,service.instance.id=$(POD_NAME)
            - name: OTEL_EXPORTER_OTLP_METRICS_PROTOCOL
              value: http/protobuf
            - name: OTEL_EXPORTER_OTLP_METRICS_ENDPOINT
              value: http://127.0.0.1:4318/v1/metrics
      volumes:
        # An emptyDir outlives a restart of the container, but not the pod.
        # The kubelet evicts a pod that passes sizeLimit, so keep it well above --spool-size.
        - name: spool
          emptyDir: {sizeLimit: 1Gi}
        - name: tsgate-config
          configMap: {name: shop-tsgate}
