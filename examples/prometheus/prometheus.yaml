apiVersion: v1
kind: Namespace
metadata:
  name: monitoring
---
# It answers at prometheus-operated.monitoring:9090, where ../keda/managed.yaml asks.
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata:
  name: drover
  namespace: monitoring
spec:
  serviceAccountName: prometheus
  # Without these four, Prometheus selects no PodMonitor and no rule.
  podMonitorSelector: {}
  podMonitorNamespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: drover-system}
  ruleSelector: {}
  ruleNamespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: drover-system}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: prometheus
  namespace: monitoring
---
# Pipelines may be in any namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drover-prometheus
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: drover-prometheus
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: drover-prometheus
subjects:
- kind: ServiceAccount
  name: prometheus
  namespace: monitoring
