package main

import "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"

var proxmox = platform{
	versions: "8.2 to 9.2 (default " + proxmoxsim.DefaultVersion + ")",
	faults:   proxmoxsim.FaultNames(),
	start: func(s settings) (map[string]string, func(), error) {
		spec, err := readCluster(s, proxmoxsim.ParseSpec)
		if err != nil {
			return nil, nil, err
		}
		cluster, err := proxmoxsim.New(proxmoxsim.Options{Version: s.version, Speed: s.speed, Faults: s.faults, Spec: spec})
		if err != nil {
			return nil, nil, err
		}
		endpoint, err := cluster.Listen(s.listen)
		if err != nil {
			cluster.Close()
			return nil, nil, err
		}
		return endpoint.Env, cluster.Close, nil
	},
}
