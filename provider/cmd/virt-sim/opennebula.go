package main

import "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"

var openNebula = platform{
	versions: "5.12 to 7.x (default " + opennebulasim.DefaultVersion + ")",
	faults:   opennebulasim.FaultNames(),
	start: func(s settings) (map[string]string, func(), error) {
		spec, err := readCluster(s, opennebulasim.ParseSpec)
		if err != nil {
			return nil, nil, err
		}
		cloud, err := opennebulasim.New(opennebulasim.Options{Version: s.version, Speed: s.speed, Faults: s.faults, Spec: spec})
		if err != nil {
			return nil, nil, err
		}
		endpoint, err := cloud.Listen(s.listen)
		return endpoint.Env, cloud.Close, err
	},
}
