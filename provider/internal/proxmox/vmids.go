package proxmox

// MinVMID and MaxVMID bound every VMID.
const (
	MinVMID = 100
	MaxVMID = 999999999
)

// A VMIDRange bounds the VMIDs that we choose. Zero is no bound.
type VMIDRange struct{ Min, Max int }
