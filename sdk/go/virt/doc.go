// Virtual machines, disks and cloud-init on Proxmox VE and OpenNebula.
package virt
