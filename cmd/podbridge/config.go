package main

import "github.com/podbridge/podbridge/settings"

// loadConfig returns the settings of the file, if there is one, and of the flags.
func (o *options) loadConfig() (*settings.File, error) {
	cfg := &settings.File{}
	if err := cfg.Read(o.config); err != nil {
		return nil, err
	}
	cfg.Policy.Allow = append(cfg.Policy.Allow, o.allow...)
	if o.strict != nil {
		cfg.Policy.Strict = *o.strict
	}
	return cfg, nil
}
