apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: self-signed
spec:
  selfSigned: {}
---
# Its key may change at renewal, since the brokers go on trusting the earlier one.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: fleet-device-ca
spec:
  secretName: fleet-device-ca
  issuerRef: {name: self-signed}
  isCA: true
  commonName: Fleet device CA
  # 30 years, since no device's certificate outlasts it.
  duration: 262800h
  privateKey: {algorithm: ECDSA}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: fleet-server-ca
spec:
  secretName: fleet-server-ca
  issuerRef: {name: self-signed}
  isCA: true
  commonName: Fleet server CA
  duration: 262800h
  # By default each renewal makes a new key, which no shipped device would trust.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: fleet-server-ca
spec:
  ca: {secretName: fleet-server-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: fleet-server
spec:
  secretName: fleet-server
  issuerRef: {name: fleet-server-ca}
  # Without it the subject is empty, which a small TLS stack may refuse.
  commonName: sales-mqtt.fleet.svc
  # Add the hostnames of the broker and of the provisioner.
  dnsNames: [sales-mqtt.fleet.svc, sales-provisioner.fleet.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA}
