// Package sweep holds the fault sweep, which is all tests. It runs every operation of every
// resource on a simulator, breaks each request of it in turn in each way, runs Pulumi
// again, and holds the result to that of a run in which nothing broke.
//
// With -short it runs a fixed sample. To see the requests of one case:
//
//	go test ./provider/internal/sweep -run Sweep/proxmox/Vm_clone -case 'death at POST .*/clone'
package sweep
