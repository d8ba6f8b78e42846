# Drover's PodMonitors and alerts, and a Prometheus that selects them. Needs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../config/monitoring
- prometheus.yaml
