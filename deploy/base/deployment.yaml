apiVersion: apps/v1
kind: Deployment
metadata:
  name: ondelete
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: ondelete
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ondelete
    spec:
      serviceAccountName: ondelete
      # A Service's variables could be taken for flags: both are named ONDELETE_*.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: ondelete
      containers:
        - name: ondelete
          image: ondelete
          args: [run, "--listen=$(POD_IP):8080", --leader-elect]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 256Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
