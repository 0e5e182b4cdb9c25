// Package api talks to Proxmox VE: requests, the login, tasks and uploads. It gives every
// failure its class and its remedy. No other package uses go-proxmox or reads the server's wording.
package api
