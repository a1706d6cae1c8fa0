#!/bin/sh
# Runs inside the new root file system, once its packages are installed.
set -eu

echo compute-1 > /etc/hostname
echo '127.0.0.1 localhost compute-1' > /etc/hosts
cat > /etc/fstab <<END
/dev/vda / ext4 defaults,noatime 0 0
/dev/vdb /opt/runtime ext4 ro 0 0
END
mkdir -p /opt/runtime /opt/unmoor /etc/unmoor /etc/nova /etc/libvirt/qemu
ln -s /opt/runtime/node /usr/local/bin/node
ln -s /opt/runtime/node_modules /opt/unmoor/node_modules
ln -s /opt/unmoor/bin/unmoor.js /usr/local/bin/unmoor

id nova || useradd --system --create-home --home-dir /var/lib/nova nova
install -d -o nova -g nova /var/lib/nova/tmp
printf '[oslo_concurrency]\nlock_path = /var/lib/nova/tmp\n' > /etc/nova/nova.conf

echo InitiatorName=iqn.2020-01.test.lab:compute-1 > /etc/iscsi/initiatorname.iscsi
cat > /etc/multipath.conf <<END
defaults {
  user_friendly_names no
}
blacklist {
  devnode "^vd"
}
END
printf '%s\n' iscsi_tcp iscsi_target_mod target_core_file sd_mod dm_multipath dm_service_time scsi_dh_alua \
  > /etc/modules-load.d/lab.conf

cat > /etc/systemd/system/lab-network.service <<END
[Unit]
Before=ssh.service
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'modprobe virtio_net && ip address add 10.0.2.15/24 dev eth0 && ip link set eth0 up'
[Install]
WantedBy=multi-user.target
END
printf 'UsePAM no\nPermitRootLogin prohibit-password\nMaxSessions 200\n' > /etc/ssh/sshd_config.d/lab.conf
usermod --password '*' root
systemctl enable lab-network iscsid multipathd
systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service \
  fstrim.timer getty.target systemd-logind.service systemd-udev-settle.service open-iscsi.service lvm2-monitor.service

# An initramfs that only mounts the root disk boots much sooner under emulation.
version=$(ls /lib/modules)
mktirfs -o /boot/lab-initrd -m no -M no --include-modules=virtio_pci,virtio_blk,crc32c_generic,ext4 "$version"
cp "/boot/vmlinuz-$version" /boot/lab-kernel
