# The host role beside Kolla's nova_compute: docker compose -f deploy/kolla-host.compose.yml up -d
# Kolla's multipathd and iscsid containers share the host's network, which is where their sockets are.
name: unmoor-host

services:
  host:
    image: unmoor
    command: [serve, host]
    restart: unless-stopped
    privileged: true
    network_mode: host
    # For naming who holds a device open, for udev's cookies, and for the host's own name.
    pid: host
    ipc: host
    uts: host
    stop_grace_period: 30s
    volumes:
      - /dev:/dev
      - /sys:/sys
      # udev, the iSCSI locks, libvirt's running domains and the hook's socket.
      - /run:/run:shared
      - /etc/unmoor:/etc/unmoor:ro
      - /etc/kolla/nova-compute/nova.conf:/etc/nova/nova.conf:ro
      # Nova's own paths: its container mounts /var/lib/unmoor too.
      - /var/lib/unmoor:/var/lib/unmoor
      - nova_compute:/var/lib/nova
      - iscsi_info:/etc/iscsi
      - nova_libvirt_qemu:/etc/libvirt/qemu:ro

volumes:
  nova_compute:
    external: true
  iscsi_info:
    external: true
  nova_libvirt_qemu:
    external: true
