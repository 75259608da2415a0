package ecitest

import (
	"cmp"
	"fmt"
	"slices"
)

// store holds the groups, indexed so that a request costs what it returns.
type store struct {
	last    int
	all     groupList
	byID    map[string]*group
	byName  map[string]groupList
	byValue map[string]groupList // by the value of any tag
}

// groupList is ordered by age.
type groupList []*group

func newStore() store {
	return store{byID: map[string]*group{}, byName: map[string]groupList{}, byValue: map[string]groupList{}}
}

// from returns the position of the first group that is no older than seq.
func (l groupList) from(seq int) int {
	i, _ := slices.BinarySearchFunc(l, seq, func(g *group, seq int) int { return cmp.Compare(g.seq, seq) })
	return i
}

func (l groupList) with(g *group) groupList {
	if len(l) > 0 && l[len(l)-1] == g {
		return l
	}
	return append(l, g)
}

func (l groupList) without(g *group) groupList {
	if i := l.from(g.seq); i < len(l) && l[i] == g {
		return slices.Delete(l, i, i+1)
	}
	return l
}

func (st *store) add(g *group) {
	st.last, st.byID[g.ContainerGroupID] = g.seq, g
	st.reindex(g, groupList.with)
}

func (st *store) remove(g *group) {
	delete(st.byID, g.ContainerGroupID)
	st.reindex(g, groupList.without)
}

func (st *store) reindex(g *group, change func(groupList, *group) groupList) {
	update := func(index map[string]groupList, key string) {
		index[key] = change(index[key], g)
		if len(index[key]) == 0 {
			delete(index, key)
		}
	}
	st.all = change(st.all, g)
	update(st.byName, g.ContainerGroupName)
	for _, t := range g.Tags {
		update(st.byValue, t.Value)
	}
}

func (st *store) matching(ref string) groupList {
	if g := st.byID[ref]; g != nil {
		return groupList{g}
	}
	if named := st.byName[ref]; len(named) > 0 {
		return named
	}
	return st.byValue[ref]
}

func (st *store) find(ref string) (*group, error) {
	found := st.matching(ref)
	if len(found) != 1 {
		return nil, fmt.Errorf("ecitest: %d container groups match %q", len(found), ref)
	}
	return found[0], nil
}
