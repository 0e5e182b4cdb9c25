// Package cluster knows what a Proxmox VE cluster has: its nodes, storages, volumes and guests, with their
// configs and our marks on them. Its [Gate] is the one way for a request that can destroy data.
package cluster
