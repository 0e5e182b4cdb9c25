package cloudinit

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// documents returns the files of the seed by path.
func (s Seed) documents() (map[string]string, error) {
	s = s.canonical()
	if _, err := ParseSSHKeys(s.SSHKeys); err != nil {
		return nil, err
	}
	fqdn := s.fqdn() // Proxmox does not take the domain from the node either.
	s = s.withFallback()
	if s.ConfigDrive {
		return s.configDriveDocuments()
	}
	user, vendor, err := s.userAndVendorData(fqdn)
	if err != nil {
		return nil, err
	}
	network, err := s.networkConfig()
	if err != nil {
		return nil, err
	}
	meta, err := render(s.metaData())
	if err != nil {
		return nil, err
	}
	files := map[string]string{"meta-data": meta, "user-data": user, "vendor-data": vendor}
	if network != "" {
		files["network-config"] = network
	}
	return files, nil
}

// userAndVendorData ranks the documents, from the lowest: our defaults, VendorData, the plain fields, UserData.
func (s Seed) userAndVendorData(fqdn string) (user, vendor string, err error) {
	plain, err := s.cloudConfig()
	if err != nil {
		return "", "", err
	}
	defaults := s.defaults(fqdn)
	switch {
	case isIgnition(s.UserData):
		// Afterburn drops the drive unless the vendor data is a YAML mapping.
		return s.UserData, emptyCloudConfig, nil
	case s.UserData == "" && (s.VendorData == "" || isIgnition(s.VendorData)):
		user, err = renderCloudConfig(s.wholeCloudConfig(defaults, plain))
		return user, cmp.Or(s.VendorData, emptyCloudConfig), err
	case isIgnition(s.VendorData):
		return s.UserData, s.VendorData, nil // Ignition looks there too, and reads no MIME message.
	case s.VendorData == "":
		defaults.Content = append(defaults.Content, plain.Content...)
		vendor, err = renderCloudConfig(defaults)
		return s.UserData, vendor, err
	}
	lowest, err := renderCloudConfig(defaults)
	if err != nil {
		return "", "", err
	}
	own, err := renderCloudConfig(plain)
	if s.UserData == "" {
		return own, multipartOf(lowest, s.VendorData), err
	}
	return s.UserData, multipartOf(lowest, s.VendorData, own), err
}

const emptyCloudConfig = headerCloudConfig + "\n{}\n"

func renderCloudConfig(config *yaml.Node) (string, error) {
	text, err := render(config)
	return headerCloudConfig + "\n" + text, err
}

// metaData carries the keys because cloud-init adds these to a cloud-config's
// ssh_authorized_keys, where a list in the vendor data would be dropped.
func (s Seed) metaData() *yaml.Node {
	meta := mapping()
	setText(meta, "instance-id", s.InstanceID)
	setText(meta, "local-hostname", s.Hostname)
	setText(meta, "hostname", s.Hostname) // Older Talos versions read only this key.
	setList(meta, "public-keys", s.SSHKeys)
	return meta
}

// CheckPassword fails if the password cannot be given to the guest, as it is or beside the other fields.
func (s Seed) CheckPassword() error {
	if s.ConfigDrive {
		return nil // It is passed on as it is.
	}
	_, err := s.canonical().cloudConfig()
	return err
}

// cloudConfig returns the plain fields that only a cloud-config can carry.
func (s Seed) cloudConfig() (*yaml.Node, error) {
	config := mapping()
	if s.UpgradePackages != nil {
		set(config, "package_upgrade", boolean(*s.UpgradePackages))
	}
	hash, err := HashPassword(s.Password)
	if err != nil {
		return nil, err
	}
	theirs := cloudConfigsIn(s.UserData)
	for _, c := range theirs {
		if err := checkUserEntries(c); err != nil {
			return nil, fmt.Errorf("in the user data, %w", err)
		}
	}
	namesUser := slices.ContainsFunc(theirs, func(c *yaml.Node) bool { return lookup(c, "user") != nil })
	switch {
	case s.User != "" && !namesUser:
		set(config, "user", account(s.User, hash, theirs))
	case hash == "":
	case !portableHash.MatchString(hash):
		return nil, errors.New("cloud-init takes a password hash of this kind only for a named user: " +
			"set user, or give a SHA-512 hash (openssl passwd -6)")
	default:
		setText(config, "password", hash)
		set(config, "chpasswd", neverExpire())
	}
	return config, nil
}

// account describes the default user. The "user" key creates it even beside a
// "users" list that leaves the default user out.
//
// For an account in both, cloud-init prefers the image's defaults to the entry
// in "users", and "user" to both. So the entry is repeated here, or the user
// data would lose its shell or its sudo rule.
func account(name, hash string, userData []*yaml.Node) *yaml.Node {
	user := mapping()
	for _, config := range userData {
		for _, entry := range userEntries(config) {
			if lookup(entry, "name").Value == name {
				user = entry
			}
		}
	}
	user = detach(user)
	has := func(key string) bool {
		return lookup(user, key) != nil || lookup(user, strings.ReplaceAll(key, "_", "-")) != nil
	}
	if !has("name") {
		setText(user, "name", name)
	}
	if hash != "" && !has("passwd") && !has("hashed_passwd") && !has("plain_text_passwd") {
		setText(user, "hashed_passwd", hash)
		if !has("lock_passwd") {
			set(user, "lock_passwd", boolean(false))
		}
	}
	return user
}

// multipartOf joins documents into one. cloud-init lets later ones win.
func multipartOf(documents ...string) string {
	boundary := "pulumi-virt"
	for strings.Contains(strings.Join(documents, "\n"), "--"+boundary) {
		boundary += "-part"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Content-Type: multipart/mixed; boundary=%q\nMIME-Version: 1.0\n", boundary)
	for _, document := range documents {
		fmt.Fprintf(&b, "\n--%s\n", boundary)
		if isMIME(document) {
			b.WriteString(document)
			continue
		}
		// cloud-init tells the kind of a text/plain part by its first line, and
		// garbles text beyond ASCII unless the part is encoded.
		b.WriteString("Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: base64\n\n")
		for line := range slices.Chunk([]byte(base64.StdEncoding.EncodeToString([]byte(document))), 76) {
			fmt.Fprintf(&b, "%s\n", line)
		}
	}
	fmt.Fprintf(&b, "\n--%s--\n", boundary)
	return b.String()
}
