# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154,SC2164 # The runner sets the variables, and -e.
# The part of the runner that boots, saves and resumes the machine, and judges how it ended.

kernel_faults='WARNING:|BUG:|Oops|UBSAN:|Kernel panic|INFO: (task|trying)|detected (expedited )?stall'
kernel_faults+='|page allocation failure|unreferenced object|guest: FAILED'

# A saved machine resumes only with a disk of the same size, so all have one; the file is sparse.
pad_disk() {
	truncate -s 64G "$run/disk"
}

make_initramfs() {
	local busybox
	busybox=$kernel_folder
	[ "$kernel" = arm64 ] || busybox=$("$here/kernel" busybox)
	make_skeleton "$run/initramfs"
	find "$busybox" -type f -path '*/bin/busybox' -exec cp {} "$run/initramfs/usr/bin/" \;
	cp -R "$kernel_folder/drivers" "$run/initramfs/"
	install "$here/boot" "$run/initramfs/init"
	archive "$run/initramfs" >"$run/initrd"
}

# Sets `emulator` and `machine`. The paths are relative, so that it is the same in each run and can name a snapshot.
describe_machine() {
	local node port number=1 cpu=max,-erms,-fsrm
	local append='console=ttyS0 8250.nr_uarts=2 loglevel=5 reboot=t panic=-1 oops=panic'
	append+=' panic_on_warn=1 no_timer_check tsc=reliable cryptomgr.notests printk.devkmsg=on'
	# ACPI's interrupt routing is a loop in bytecode, which takes a minute under KASAN.
	[[ $kernel != debug* ]] || append+=' pci=noacpi'
	[ -n "$count" ] || cpu+=,-la57
	emulator=qemu-system-x86_64 machine=()
	if [ "$kernel" = arm64 ]; then
		emulator=qemu-system-aarch64 machine=(-machine virt) cpu=neoverse-n1
		# Debian sets 64 MB aside for devices, and as much on each node. That is much of a small guest.
		append+=' console=ttyAMA0 cma=0 cma_pernuma=0'
	fi
	if [ -n "$kvm" ]; then
		machine+=(-accel kvm -cpu host -smp "${cpus:-2}")
	elif [ -n "$count" ]; then
		machine+=(-accel tcg -cpu "$cpu" -smp "${cpus:-1}" -icount 'shift=0,sleep=off')
	else
		machine+=(-accel tcg -cpu "$cpu" -smp "${cpus:-2}")
		append+=' mitigations=off'
	fi
	machine+=(-m "$mem" -nodefaults -no-user-config -display none -no-reboot
		-kernel "$kernel_folder/vmlinux" -initrd initrd -append "$append" -serial file:console
		-drive 'file=disk,format=raw,if=virtio,readonly=on' -device 'virtio-serial-pci,max_ports=4')
	for ((node = 0; nodes > 1 && node < nodes; node++)); do
		machine+=(-object "memory-backend-ram,id=ram$node,size=$((mem / nodes))M" -numa "node,memdev=ram$node")
	done
	for port in out err status; do
		machine+=(-chardev "file,id=$port,path=$port,append=on"
			-device "virtserialport,chardev=$port,nr=$((number++))")
	done
}

# Boots up to the point where `boot` waits for its files, and saves the machine in the folder $1.
make_snapshot() {
	local run=$1
	make_initramfs
	cd "$run"
	pad_disk
	: >console
	{
		until grep -q 'guest: booted' console || [ -e ended ]; do
			sleep 0.1
		done
		[ -e ended ] || printf '%s\n' 'migrate_set_parameter max-bandwidth 100G' \
			'migrate "exec:cat >state"' 'info migrate' quit
	} | {
		timeout --foreground 900 "$emulator" "${machine[@]}" -serial null -monitor stdio >monitor || true
		touch ended
	}
	if ! grep -q 'status: completed' monitor || grep -qE "$kernel_faults" console; then
		cat console
		die "the guest did not boot"
	fi
	rm -r initramfs disk
}

# Runs the guest and relays its output. Sets `qemu_status`.
run_guest() {
	local snapshot start=(-serial null) relays=()
	[ -z "$tty" ] || start=(-chardev 'stdio,id=tty,signal=off' -serial chardev:tty)
	[ -z "$plugin" ] || start+=(-plugin "$plugin")
	[ -z "$disk" ] || start+=(-drive "file=${disk//,/,,},format=raw,if=virtio,cache=unsafe")
	if [ -n "$count$kvm$disk" ]; then
		make_initramfs
	else
		snapshot=$(cached "booted-$({
			echo "${machine[*]}"
			stat -Lc %Y "$kernel_folder/vmlinux" "$(command -v "$emulator")"
			cat "$here/boot"
			grep -m 1 'model name' /proc/cpuinfo # The guest has calibrated its clock.
		} | digest)" make_snapshot)
		ln -s "$snapshot"/{initrd,state} "$run"
		start+=(-incoming 'exec:cat state')
	fi
	cd "$run"
	touch out err status console
	timeout --foreground -k 5 "$timeout" "$emulator" "${machine[@]}" "${start[@]}" <&0 2>qemu.log &
	qemu=$!
	# Through files, so that a slow reader loses nothing when the guest ends.
	tail -c +1 -f -s 0.03 --pid $qemu out &
	relays+=($!)
	tail -c +1 -f -s 0.03 --pid $qemu err >&2 &
	relays+=($!)
	qemu_status=0
	wait $qemu || qemu_status=$?
	qemu=''
	wait "${relays[@]}" || true
}

judge() {
	if [ "$qemu_status" = 0 ] && [ -s status ] && ! grep -qE "$kernel_faults" console; then
		exit "$(<status)"
	fi
	echo "--- kernel log ---" >&2
	tr -d '\r' <console >&2
	if [ "$qemu_status" = 124 ]; then
		echo "run: timed out after $timeout s" >&2
		exit 124
	fi
	cat qemu.log >&2
	die "the guest failed; its kernel log is above"
}
