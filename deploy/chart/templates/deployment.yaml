apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "ondelete.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "ondelete.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "ondelete.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "ondelete.name" . }}
      # A Service's variables could be taken for flags: both are named ONDELETE_*.
      enableServiceLinks: false
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      topologySpreadConstraints:
        {{- range .Values.spreadOver }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "ondelete.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: ondelete
          {{- with .Values.image }}
          image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - run
            - --listen=$(POD_IP):8080
            - --leader-elect
            - --lease-name={{ include "ondelete.name" . }}
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespace={{ join "," . }}
            {{- end }}
            {{- if .Values.repairUnmanaged }}
            - --repair-unmanaged
            {{- end }}
            {{- if .Values.steps.exec }}
            - --allow-exec
            {{- end }}
            {{- if .Values.steps.jobs }}
            - --allow-jobs
            {{- end }}
            {{- if eq (toString .Values.steps.podAccess) "port-forward" }}
            - --pod-access=port-forward
            {{- end }}
            {{- with .Values.steps.prometheusUrl }}
            - {{ printf "--prometheus-url=%s" . | quote }}
            {{- end }}
            {{- with .Values.reload }}
            {{- if .enabled }}
            - --reload
            - --reload-kinds={{ join "," .kinds }}
            - --reload-strategy={{ .strategy }}
            {{- if .autoAll }}
            - --auto-reload-all
            {{- end }}
            {{- with .workloads }}
            - --reload-workloads={{ join "," . }}
            {{- end }}
            {{- if eq (toString .onCreate) "false" }}
            - --reload-on-create=false
            {{- end }}
            {{- with .namespaceSelector }}
            - {{ print "--namespace-selector=" . | quote }}
            {{- end }}
            {{- with .namespacesToIgnore }}
            - {{ print "--namespaces-to-ignore=" (join "," .) | quote }}
            {{- end }}
            {{- with .resourceLabelSelector }}
            - {{ print "--resource-label-selector=" . | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- if .Values.admission.enabled }}
            - --admission-listen=$(POD_IP):9443
            - --admission-service={{ include "ondelete.admissionName" . }}
            - --admission-configuration={{ .Values.admission.configurationName }}
            {{- if .Values.admission.certManager.enabled }}
            - --admission-cert-dir=/etc/ondelete/admission
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- with .Values.notifications }}
            {{- if .secretName }}
            - name: ONDELETE_NOTIFY_URL
              valueFrom: {secretKeyRef: {name: {{ quote .secretName }}, key: {{ quote .secretKey }}}}
            {{- end }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            {{- if .Values.admission.enabled }}
            - {name: admission, containerPort: 9443}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- if and .Values.admission.enabled .Values.admission.certManager.enabled }}
          volumeMounts:
            - {name: admission, mountPath: /etc/ondelete/admission, readOnly: true}
      volumes:
        - name: admission
          secret: {secretName: {{ include "ondelete.admissionName" . }}-serving}
          {{- end }}
