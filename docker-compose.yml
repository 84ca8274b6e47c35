# A playground: a control plane without kubelets, the stock autoscaler, and taintwise with simulated machines.
# A rule taints the GPUs of the only GPU node, four pods wait, and one node is added. See docs/install.md.
name: taintwise

x-state: &state state:/var/lib/taintwise
x-examples: &examples ./deploy/compose:/etc/taintwise:ro
x-gates: &gates --feature-gates=DRADeviceTaints=true
x-kubeconfig: &kubeconfig --kubeconfig=/var/lib/taintwise/credentials/kubeconfig

x-controller: &controller
  volumes: [*state]
  depends_on: [kube-apiserver]
  restart: on-failure

x-kubectl: &kubectl
  image: registry.k8s.io/kubectl:v1.34.3
  entrypoint: [kubectl, *kubeconfig, --cache-dir=/var/lib/taintwise/kubectl]
  volumes: [*state, *examples]

services:
  credentials:
    build: {context: ., target: taintwise}
    entrypoint: [python, /etc/taintwise/credentials.py]
    command: [/var/lib/taintwise/credentials, "https://kube-apiserver:6443"]
    volumes: [*state, *examples]

  etcd:
    image: registry.k8s.io/etcd:3.6.5-0
    entrypoint: [etcd]
    command:
      - --data-dir=/var/lib/taintwise/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --listen-peer-urls=http://127.0.0.1:2380
      - --initial-advertise-peer-urls=http://127.0.0.1:2380
      - --initial-cluster=default=http://127.0.0.1:2380
    volumes: [*state]
    # That container is the one that gives the new volume its owner.
    depends_on:
      credentials: {condition: service_completed_successfully}

  kube-apiserver:
    image: registry.k8s.io/kube-apiserver:v1.34.3
    entrypoint: [kube-apiserver]
    command:
      - --etcd-servers=http://etcd:2379
      - --bind-address=0.0.0.0
      - --secure-port=6443
      - --advertise-address=127.0.0.1
      - --endpoint-reconciler-type=none
      - --service-cluster-ip-range=10.0.0.0/24
      - --tls-cert-file=/var/lib/taintwise/credentials/apiserver.crt
      - --tls-private-key-file=/var/lib/taintwise/credentials/apiserver.key
      - --token-auth-file=/var/lib/taintwise/credentials/tokens.csv
      - --authorization-mode=RBAC
      - --service-account-issuer=https://kube-apiserver:6443
      - --service-account-key-file=/var/lib/taintwise/credentials/signing.crt
      - --service-account-signing-key-file=/var/lib/taintwise/credentials/signing.key
      # The controllers that these two wait for need kubelets, or are not needed here.
      - --disable-admission-plugins=ServiceAccount,TaintNodesByCondition
      - --runtime-config=resource.k8s.io/v1alpha3=true
      - *gates
    volumes: [*state]
    depends_on: [etcd]
    restart: on-failure

  kube-scheduler:
    <<: *controller
    image: registry.k8s.io/kube-scheduler:v1.34.3
    entrypoint: [kube-scheduler]
    command: [*kubeconfig, *gates, --leader-elect=false, --secure-port=0]

  kube-controller-manager:
    <<: *controller
    image: registry.k8s.io/kube-controller-manager:v1.34.3
    entrypoint: [kube-controller-manager]
    command:
      - *kubeconfig
      - *gates
      - --leader-elect=false
      - --secure-port=0
      # No node-lifecycle controller: without kubelets it would mark every node unreachable.
      - "--controllers=resourceclaim-controller,replicaset-controller,deployment-controller,\
        daemonset-controller,job-controller,disruption-controller,garbage-collector-controller,\
        pod-garbage-collector-controller,device-taint-eviction-controller"

  taintwise:
    build: {context: ., target: taintwise}
    entrypoint: [taintwise]
    command:
      - serve
      - *kubeconfig
      - --config=/etc/taintwise/config.yaml
      - --autoscaler-dir=/var/lib/taintwise/autoscaler
      - --listen=0.0.0.0:8086
      # Only because these machines are simulated, and the port is published on loopback alone.
      - --allow-plaintext
      - --view-listen=127.0.0.1:8087
      - --expander-listen=127.0.0.1:8088
      - --metrics-listen=0.0.0.0:8089
    ports: ["127.0.0.1:8086:8086", "127.0.0.1:8089:8089"]
    volumes: [*state, *examples]
    read_only: true
    tmpfs: [/tmp]  # reading a kubeconfig takes a temporary folder
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - "import http.client as h; c = h.HTTPConnection('127.0.0.1:8089'); c.request('GET', '/readyz');
          raise SystemExit(c.getresponse().status != 200)"
      interval: 2s
      start_period: 3m
    depends_on: [kube-apiserver]
    restart: on-failure

  autoscaler:
    image: registry.k8s.io/autoscaling/cluster-autoscaler:v${AUTOSCALER_VERSION:-1.36.1}
    entrypoint: [/cluster-autoscaler]
    command:
      # What taintwise writes to /var/lib/taintwise/autoscaler/flags, for any release from 1.34 to 1.36.
      - --cloud-provider=externalgrpc
      - --cloud-config=/var/lib/taintwise/autoscaler/cloud-config.yaml
      - --expander=grpc,least-waste
      - --grpc-expander-url=127.0.0.1:8088
      - --grpc-expander-cert=/var/lib/taintwise/autoscaler/tls.crt
      - --node-info-cache-expire-time=0s
      - --balancing-ignore-label=taintwise.dev/template
      - --balancing-ignore-label=taintwise.dev/node-group
      - --kubeconfig=/var/lib/taintwise/autoscaler/kubeconfig
      - --force-ds
      - --leader-elect-lease-duration=90s
      - --leader-elect-renew-deadline=60s
      - --enable-dynamic-resource-allocation
      - *gates
      # Quicker than its defaults, so that there is something to watch.
      - --leader-elect=false
      - --scan-interval=2s
      - --scale-down-unneeded-time=2m
      - --scale-down-delay-after-add=2m
      - --address=127.0.0.1:8085
    # As in a pod: the view listens on loopback only.
    network_mode: service:taintwise
    volumes: [*state]
    depends_on:
      taintwise: {condition: service_healthy, restart: true}
    restart: on-failure

  workload:
    <<: *kubectl
    command: [apply, --filename=/etc/taintwise/workload.yaml]
    depends_on:
      taintwise: {condition: service_healthy}
      kube-scheduler: {condition: service_started}
      kube-controller-manager: {condition: service_started}

  workload-running:
    <<: *kubectl
    command: [rollout, status, deployment/trainer, --timeout=5m]
    depends_on:
      workload: {condition: service_completed_successfully}
      autoscaler: {condition: service_started}

  # After the scale-up, since it checks that its own calls change no size.
  harness:
    build: {context: ., target: harness}
    entrypoint: [python, -m, taintwise.harness]
    command: ["--address=taintwise:8086"]
    depends_on:
      workload-running: {condition: service_completed_successfully}

volumes:
  state:
