# A second rollout starts again from the highest pod, even while a lower one is draining.
# Kubernetes acts on it before the operator can, so only the API server can keep it back.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: drover-one-rollout
spec:
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchLabels: {app.kubernetes.io/managed-by: drover}
    resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [UPDATE], scope: Namespaced}
  matchConditions:
  # The operator paces its own rollouts, and must be able to mend a stuck one. A pipeline's pod.annotations may hold restartedAt.
  - name: not-the-operator
    expression: request.options.?fieldManager.orValue('') != 'drover'
  - name: restart
    expression: >-
      object.spec.template.metadata.?annotations[?'kubectl.kubernetes.io/restartedAt'] !=
      oldObject.spec.template.metadata.?annotations[?'kubectl.kubernetes.io/restartedAt']
  validations:
  # With the partition 1000, the operator holds every pod, as while an upgrade awaits approval.
  - expression: >-
      oldObject.status.?currentRevision == oldObject.status.?updateRevision ||
      oldObject.spec.updateStrategy.?rollingUpdate.?partition.orValue(0) == 1000
    message: a rollout is under way, and a restart now could stop two pods at once. Wait until the pipeline is Ready
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: drover-one-rollout
spec:
  policyName: drover-one-rollout
  validationActions: [Deny]
