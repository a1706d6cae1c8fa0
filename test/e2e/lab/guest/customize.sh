#!/bin/sh
# Runs inside the new root file system, once its packages are installed.
set -eu

cat > /etc/hosts <<END
127.0.0.1 localhost
10.0.9.1 compute-1
10.0.9.2 compute-2
END
echo '/dev/vda / ext4 defaults,noatime 0 0' > /etc/fstab
rm -f /etc/hostname /etc/resolv.conf
mkdir -p /etc/nova /etc/libvirt/qemu

id nova || useradd --system --create-home --home-dir /var/lib/nova nova
install -d -o nova -g nova /var/lib/nova/tmp
printf '[oslo_concurrency]\nlock_path = /var/lib/nova/tmp\n' > /etc/nova/nova.conf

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

# Both guests boot this disk. The kernel's command line gives each its host name, which ends in its number.
cat > /usr/local/sbin/lab-identity <<'END'
#!/bin/sh -e
read -r name < /proc/sys/kernel/hostname
echo "InitiatorName=iqn.2020-01.test.lab:$name" > /etc/iscsi/initiatorname.iscsi
modprobe virtio_net
ip -batch - <<IP
address add 10.0.2.15/24 dev eth0
address add 10.0.9.${name#compute-}/24 dev eth1
link set eth0 up
link set eth1 up
IP
END
chmod +x /usr/local/sbin/lab-identity
cat > /etc/systemd/system/lab-identity.service <<END
[Unit]
DefaultDependencies=no
Before=ssh.service iscsid.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/local/sbin/lab-identity
[Install]
WantedBy=sysinit.target
END

# One key lets the tests in, and lets root and nova go from one guest to the other.
mkdir -p /root/.ssh
ssh-keygen -q -t ed25519 -N '' -C lab -f /root/.ssh/id_ed25519
cp /root/.ssh/id_ed25519.pub /root/.ssh/authorized_keys
cp -r /root/.ssh /var/lib/nova
chown -R nova:nova /var/lib/nova/.ssh
for user in root nova; do usermod --password '*' $user; done
printf 'StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n' > /etc/ssh/ssh_config.d/lab.conf
printf 'UsePAM no\nPermitRootLogin prohibit-password\nMaxSessions 200\n' > /etc/ssh/sshd_config.d/lab.conf
# A newer sshd shuts out an address whose connections time out, as ours do during the boot.
if grep -aqi persourcepenalties /usr/sbin/sshd; then echo 'PerSourcePenalties no' >> /etc/ssh/sshd_config.d/lab.conf; fi

systemctl enable lab-identity iscsid multipathd
systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service \
  fstrim.timer logrotate.timer getty.target systemd-logind.service systemd-udev-settle.service open-iscsi.service \
  lvm2-monitor.service
# A test that wants one of these starts it.
find /etc/systemd/system/*.wants \( -name '*virt*' -o -name 'nova-*' -o -name 'podman*' -o -name 'netavark*' \) -delete
rm -f /etc/libvirt/qemu/networks/default.xml /etc/libvirt/qemu/networks/autostart/default.xml

# An initramfs that only mounts the root disk boots much sooner under emulation.
version=$(ls /lib/modules)
mktirfs -o /boot/lab-initrd -m no -M no --include-modules=virtio_pci,virtio_blk,crc32c_generic,ext4 "$version"
cp "/boot/vmlinuz-$version" /boot/lab-kernel
# Or each boot of Debian 13 would build the linker's cache and udev's hardware database again.
if [ -x /lib/systemd/systemd-update-done ]; then /lib/systemd/systemd-update-done; fi
