package cloudinit

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"strconv"
)

type jsonObject = map[string]any

// configDriveDocuments returns the files that cloudbase-init reads (its metadata/services/baseopenstackservice.py).
func (s Seed) configDriveDocuments() (map[string]string, error) {
	network, err := s.configDriveNetwork()
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for name, document := range map[string]jsonObject{"meta_data.json": s.configDriveMetaData(), "network_data.json": network} {
		text, err := json.Marshal(document)
		if err != nil {
			return nil, err
		}
		files["openstack/latest/"+name] = string(text)
	}
	if s.UserData != "" {
		files["openstack/latest/user_data"] = s.UserData
	}
	return files, nil
}

func (s Seed) configDriveMetaData() jsonObject {
	keys := jsonObject{}
	for i, key := range s.SSHKeys {
		keys["key-"+strconv.Itoa(i)] = key
	}
	meta := jsonObject{"uuid": s.InstanceID, "hostname": s.Hostname, "public_keys": keys}
	if s.User != "" {
		meta["meta"] = jsonObject{"admin_username": s.User}
	}
	if s.Password != "" {
		meta["admin_pass"] = s.Password
	}
	return meta
}

// configDriveNetwork lists the static addresses. cloudbase-init sets no others, and Windows asks for DHCP by itself.
func (s Seed) configDriveNetwork() (jsonObject, error) {
	links, networks, services := []jsonObject{}, []jsonObject{}, []jsonObject{}
	for i, nic := range s.NICs {
		if !nic.static() {
			continue
		}
		name := interfaceName(i)
		if _, err := nic.subnets(); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		links = append(links, jsonObject{"id": name, "type": "phy", "ethernet_mac_address": nic.MAC})
		if prefix, err := netip.ParsePrefix(nic.IPv4); err == nil {
			networks = append(networks, configDriveAddress(name, prefix, nic.Gateway4))
		}
		if prefix, err := netip.ParsePrefix(nic.IPv6); err == nil {
			networks = append(networks, configDriveAddress(name, prefix, nic.Gateway6))
		}
	}
	for _, server := range s.DNSServers {
		services = append(services, jsonObject{"type": "dns", "address": server})
	}
	return jsonObject{"links": links, "networks": networks, "services": services}, nil
}

func configDriveAddress(link string, prefix netip.Prefix, gateway string) jsonObject {
	family, anywhere := "ipv4", "0.0.0.0"
	if prefix.Addr().Is6() {
		family, anywhere = "ipv6", "::"
	}
	routes := []jsonObject{}
	if gateway != "" {
		routes = append(routes, jsonObject{"network": anywhere, "netmask": anywhere, "gateway": gateway})
	}
	mask, _ := netip.AddrFromSlice(net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen()))
	return jsonObject{
		"id": link + "-" + family, "link": link, "type": family, "ip_address": prefix.Addr().String(), "netmask": mask.String(), "routes": routes,
	}
}
