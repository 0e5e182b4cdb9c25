package sweep

func volumeScenarios() []scenario {
	const volume = "cephpool:vm-500-disk-0"
	deletes := props{"removedDisks": "delete"}
	names := props{"disks": props{"scsi0": drive("cephpool", "1G"), "scsi1": props{"volume": volume}}}
	own := props{"disks": props{"scsi0": drive("cephpool", "1G"), "scsi1": drive("cephpool", "1G")}}
	noHotplug := props{"hotplug": []string{}} // Only what waits for the restart is taken back.
	has, stays := `web scsi1: \[cephpool raw 4M .*\] \(borrowed\)`, "volume "+volume+` \[cephpool raw 4M data of .*\]`
	return []scenario{
		{name: "volume for a new Vm", allowed: ofACreate, starts: "web", after: web(blank, names), want: []string{has}},
		{name: "volume attach", before: []program{web(blank)}, after: web(blank, names), want: []string{has}},
		{name: "volume for a disk of its own", before: []program{web(blank, own)}, after: web(blank, names), want: []string{has}},
		{
			name: "volume taken back", starts: "web", refusal: machineRefusal,
			before: []program{web(blank, noHotplug, own)}, after: web(blank, noHotplug, names, tooNewMachine),
			want: []string{`web scsi1: \[cephpool raw 1G .*\]`},
		},
		{name: "volume drop", before: []program{web(blank), web(blank, names)}, after: web(blank, deletes), want: []string{stays}},
		{name: "volume outlive its Vm", before: []program{web(blank), web(blank, names)}, want: []string{stays}},
	}
}
