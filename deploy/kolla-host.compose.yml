# The host role beside Kolla's nova_compute. See docs/containers.md.
#   docker compose -f deploy/kolla-host.compose.yml up -d
name: unmoor-host

services:
  host:
    image: unmoor
    container_name: unmoor_host
    command: [serve, host]
    restart: unless-stopped
    privileged: true
    # The sockets of Kolla's multipathd and iscsid are on the host's network.
    network_mode: host
    # For naming who holds a device open, and for finding Nova, iscsid and the host's own files.
    pid: host
    # For udev's cookies, and for the host's own name.
    ipc: host
    uts: host
    stop_grace_period: 30s
    volumes:
      - /dev:/dev
      - /sys:/sys
      # udev, and libvirt's running domains.
      - /run:/run:shared
      - /etc/unmoor:/etc/unmoor:ro
      - /etc/kolla/nova-compute/nova.conf:/etc/nova/nova.conf:ro
      # The records and the hook's socket: Nova's container mounts this too.
      - /var/lib/unmoor:/var/lib/unmoor
      # Set these two to the host's directories if Kolla keeps them there and not in its volumes.
      - ${NOVA_DATA:-nova_compute}:/var/lib/nova
      - ${LIBVIRT_QEMU:-nova_libvirt_qemu}:/etc/libvirt/qemu:ro

volumes:
  nova_compute:
    external: true
  nova_libvirt_qemu:
    external: true
