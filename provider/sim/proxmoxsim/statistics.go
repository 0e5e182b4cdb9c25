package proxmoxsim

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

const (
	statsInterval = 10 * time.Second
	statsLife     = 5 * time.Minute
)

// statistics is the daemon that samples every VM at an interval. Listings show its samples, so they lag.
type statistics struct {
	cluster    *Cluster
	samples    map[int]sample
	lastSample time.Duration
}

// sample is what the statistics daemon last saw of a VMID, which may since have gone to another VM.
// It is taken for every VM in every round, so its values are parsed only when they are shown.
type sample struct {
	at                                     time.Duration
	id, uptime                             int
	name, memory, cores, sockets, bootDisk string
	running, template                      bool
}

func (s sample) cpus() int {
	return int(max(config.ToFloat(s.cores), 1) * max(config.ToFloat(s.sockets), 1))
}

func (s sample) fill(row object) object {
	memory := memorySize(s.memory)
	row["name"], row["status"], row["uptime"] = cmp.Or(s.name, "VM "+strconv.Itoa(s.id)), "stopped", s.uptime
	row["maxmem"], row["maxdisk"] = memory, parseSize(config.ParseAs("scsi", s.bootDisk)["size"])
	row["mem"], row["cpu"], row["disk"], row["netin"], row["netout"] = 0, 0, 0, 0, 0
	if s.running {
		row["status"], row["mem"], row["cpu"] = "running", memory/2, 0.01
	}
	return row
}

func (stats *statistics) sampleOf(v *vm) sample {
	s := sample{
		at: stats.lastSample, id: v.id, running: v.running(), template: v.conf.On("template"),
		name: v.conf["name"], memory: v.conf["memory"], cores: v.conf["cores"], sockets: v.conf["sockets"],
		bootDisk: cmp.Or(v.conf["scsi0"], v.conf["virtio0"], v.conf["sata0"]),
	}
	if v.container {
		s.name, s.bootDisk = cmp.Or(v.conf["hostname"], fmt.Sprint("CT", v.id)), v.conf["rootfs"]
		s.cores = cmp.Or(s.cores, strconv.Itoa(v.node.CPUs))
	}
	if s.running {
		s.uptime = int(stats.cluster.since(v.process.started).Seconds())
	}
	return s
}

func (stats *statistics) takeSamples() {
	for id, v := range stats.cluster.vms {
		if !v.node.down {
			stats.samples[id] = stats.sampleOf(v)
		}
	}
}

func (stats *statistics) memoryInUse(n *node) Size {
	used := min(2*GiB, n.Memory/8)
	for id, v := range stats.cluster.vms {
		if v.node == n && stats.samples[id].running {
			used += memorySize(stats.samples[id].memory)
		}
	}
	return min(used, n.Memory)
}

func (stats *statistics) resourceRow(v *vm) object {
	row := object{"id": v.kind() + "/" + strconv.Itoa(v.id), "type": v.kind(), "vmid": v.id, "node": v.node.Name}
	if s, sampled := stats.samples[v.id]; sampled && stats.lastSample-s.at < statsLife {
		s.fill(row)
		row["template"], row["maxcpu"], row["diskread"], row["diskwrite"] = flag(s.template), s.cpus(), 0, 0
	}
	if row["status"] == nil || v.node.down {
		row["status"] = "unknown"
	}
	optional := config.Settings{
		"lock": v.conf["lock"], "tags": v.conf["tags"],
		"pool": stats.cluster.pools.poolOf(v.id), "hastate": stats.cluster.ha.statusOf(v.id),
	}
	for key, value := range optional {
		if value != "" {
			row[key] = value
		}
	}
	return row
}

func (stats *statistics) statusRow(v *vm) object {
	s := stats.sampleOf(v)
	row := s.fill(object{"vmid": v.id, "cpus": s.cpus()})
	for _, key := range []string{"lock", "tags", "template"} {
		if v.conf.Has(key) {
			row[key] = config.OptionValue(key, v.conf[key])
		}
	}
	if v.container {
		row["type"] = "lxc"
	}
	if v.running() {
		row["pid"] = v.process.pid
	}
	return row
}
