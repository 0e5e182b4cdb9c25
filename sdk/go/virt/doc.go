// Virtual machines, containers, disks, backups and the cluster around them, on Proxmox VE and OpenNebula.
package virt
