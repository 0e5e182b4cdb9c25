// Package sweep holds the fault sweep, which is all tests. It runs every operation of every
// resource on a simulator, breaks each request of it in turn in each way, runs Pulumi
// again, and holds the result to that of a run in which nothing broke.
//
// It runs the sample that VIRT_SWEEP_SAMPLE chooses, or everything with VIRT_TEST_LONG=1.
// To see the requests of one case:
//
//	go test ./provider/internal/sweep -v -run Sweep/proxmox/Vm_clone -case 'death at POST .*/clone'
package sweep
