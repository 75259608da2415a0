package ecitest

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

// Usage is what a container has used.
type Usage struct {
	CPUTime                                time.Duration
	WorkingSetBytes, MemoryBytes, RSSBytes int64
}

type usageRecord struct {
	Usage
	at string
}

// RecordUsage adds a measurement of a running container. Until the first one, the
// container has no metrics. A measured group has received 3000 bytes, and sent 1000.
func (s *Server) RecordUsage(ref, name string, usage Usage) error {
	return s.driveContainer(ref, name, running, func(_ *group, c *container) {
		c.usage = append(c.usage, usageRecord{usage, s.now()})
	})
}

// describeMetrics gives the newest record first, since no order is documented.
func (s *Server) describeMetrics(p params) (answer, *apiError) {
	if err := p.require("ContainerGroupIds"); err != nil {
		return nil, err
	}
	groups, err := s.candidates(p, nil)
	if err != nil {
		return nil, err
	}
	data := make([]answer, len(groups))
	for i, g := range groups {
		// As on ECI, a record has the latest measurement of each container.
		var records []answer
		containers := slices.Concat(g.InitContainers, g.Containers)
		for _, c := range containers {
			for _, u := range slices.Backward(c.usage) {
				records = append(records, recordAt(u.at, containers))
			}
		}
		data[i] = answer{"ContainerGroupId": g.ContainerGroupID, "Records": records}
	}
	return answer{"MonitorDatas": data}, nil
}

func recordAt(at string, containers []container) answer {
	var measured []answer
	for _, c := range containers {
		for _, u := range slices.Backward(c.usage) {
			if u.at <= at {
				measured = append(measured, answer{
					"Name":   c.Name,
					"CPU":    answer{"UsageCoreNanoSeconds": u.CPUTime.Nanoseconds()},
					"Memory": answer{"WorkingSet": u.WorkingSetBytes, "UsageBytes": u.MemoryBytes, "Rss": u.RSSBytes},
				})
				break
			}
		}
	}
	eth0 := answer{"Name": "eth0", "RxBytes": 3000, "TxBytes": 1000, "RxErrors": 0, "TxErrors": 0}
	return answer{"Timestamp": at, "Containers": measured, "Network": answer{"Interfaces": []answer{eth0}}}
}

func (s *Server) listUsage(params) (answer, *apiError) {
	return answer{"Attributes": answer{"MaxCpu": cmp.Or(s.opts.MaxCPU, 1000), "UsedCpu": s.usedCPU()}}, nil
}

// checkCPUQuota answers as one client's tests say that ECI does. The same code is for bad input.
func (s *Server) checkCPUQuota(p params) *apiError {
	if s.opts.MaxCPU > 0 && s.usedCPU()+p.cpu() > s.opts.MaxCPU {
		return invalid("InvalidParameter.ValueExceeded", "The account may use %v vCPU.", s.opts.MaxCPU)
	}
	return nil
}

func (s *Server) usedCPU() (used float64) {
	for _, g := range s.store.all {
		used += decodeParams(g.form).cpu()
	}
	return used
}

func (p params) cpu() float64 {
	cpu, _ := strconv.ParseFloat(cmp.Or(p["Cpu"], "2"), 64) // the schema checked it
	return cpu
}
