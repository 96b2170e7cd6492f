# Woodlot on PostgreSQL and an S3 bucket, both of which you provide. docs/deployment.md gives the steps.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: woodlot-serve
spec:
  replicas: 2
  selector:
    matchLabels: {app: woodlot, role: serve}
  template:
    metadata:
      labels: {app: woodlot, role: serve}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set WOODLOT_PORT, after the Service named woodlot
      terminationGracePeriodSeconds: 40
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      # The image's kernels are copied to where another kind of CPU can add its own.
      initContainers:
        - name: kernels
          image: woodlot
          command: [cp, -R, /var/cache/woodlot, /data/]
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /data}]
      containers:
        - name: woodlot
          image: woodlot
          envFrom: [{secretRef: {name: woodlot}}]
          env:
            - {name: WOODLOT_ROLE, value: serve}
            - {name: WOODLOT_KERNEL_CACHE, value: /data/woodlot}
          ports: [{name: http, containerPort: 8000}]
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          startupProbe: {httpGet: {path: /health, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /ready, port: http}, periodSeconds: 2, timeoutSeconds: 5}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}} # until the Service has stopped sending requests
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /tmp}]
      volumes:
        - {name: data, emptyDir: {sizeLimit: 20Gi}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: woodlot-train
spec:
  replicas: 1
  selector:
    matchLabels: {app: woodlot, role: train}
  template:
    metadata:
      labels: {app: woodlot, role: train}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        - name: kernels
          image: woodlot
          command: [cp, -R, /var/cache/woodlot, /data/]
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /data}]
      containers:
        - name: woodlot
          image: woodlot
          envFrom: [{secretRef: {name: woodlot}}]
          env:
            - {name: WOODLOT_KERNEL_CACHE, value: /data/woodlot}
          ports: [{name: http, containerPort: 8000}]
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi}
          startupProbe: {httpGet: {path: /health, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /ready, port: http}, periodSeconds: 2, timeoutSeconds: 5}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /tmp}]
      volumes:
        - {name: data, emptyDir: {sizeLimit: 20Gi}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: woodlot
spec:
  selector: {app: woodlot, role: serve}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: v1
kind: Service
metadata:
  name: woodlot-train
spec:
  selector: {app: woodlot, role: train}
  ports: [{name: http, port: 80, targetPort: http}]
