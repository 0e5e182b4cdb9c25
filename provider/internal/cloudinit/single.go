package cloudinit

import "slices"

// SingleDocument returns the vendor data, the account and the user data as one user
// data text, for a data source that has no vendor data. Later parts win, key by key.
// It is empty if the seed has none of them.
func (s Seed) SingleDocument() (string, error) {
	s = s.canonical()
	config, err := s.cloudConfig()
	if err != nil {
		return "", err
	}
	own := ""
	if len(config.Content) > 0 {
		if own, err = render(config); err != nil {
			return "", err
		}
		own = headerCloudConfig + "\n" + own
	}
	parts := slices.DeleteFunc([]string{s.VendorData, own, s.UserData}, func(part string) bool { return part == "" })
	switch len(parts) {
	case 0:
		return "", nil
	case 1:
		return parts[0], nil
	}
	return multipartOf(parts...), nil
}
