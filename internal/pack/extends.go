package pack

import (
	"slices"

	"github.com/sluice/sluice/internal/pack/yamldoc"
	"github.com/sluice/sluice/packs"
)

// extend merges root over the catalog pack that it extends. It returns nil if
// there is no such pack.
func extend(root *yamldoc.Node) (*yamldoc.Node, yamldoc.Mistakes) {
	extends := root.Member("extends")
	if extends == nil {
		return root, nil
	}
	source, ok := packs.Source(extends.Text)
	if !ok {
		var mistakes yamldoc.Mistakes
		mistakes.Addf(extends, yamldoc.Place{"extends"}, "the catalog has no pack %q%s",
			extends.Text, yamldoc.Suggest(extends.Text, slices.Values(packs.Names())))
		return nil, mistakes
	}
	base, mistakes := resolve("catalog:"+extends.Text, source)
	if base == nil {
		return nil, mistakes
	}
	merge(root, base)
	return root, mistakes
}

// merge fills the map own with what base has and own does not replace.
func merge(own, base *yamldoc.Node) {
	for _, inherited := range base.Children {
		switch member := own.Member(inherited.Key); {
		case member == nil:
			own.Children = append(own.Children, inherited)
		case member.Kind == yamldoc.Null && member.Text == "":
			*member = *inherited // a key with only comments under it says nothing
		case member.Kind == yamldoc.Null:
			own.Remove(member)
		case isFirstMatch(member.Key) && inherited.Kind == yamldoc.List:
			if member.Kind != yamldoc.List {
				lone := *member
				member.Kind, member.Children = yamldoc.List, []*yamldoc.Node{&lone}
			}
			member.Children = append(member.Children, inherited.Children...)
		case member.Kind == yamldoc.Map && inherited.Kind == yamldoc.Map && own.Key != "envelope":
			merge(member, inherited) // but an envelope's maps are selectors, and half of one means nothing
		}
	}
}

// isFirstMatch reports whether the list under key is searched from the top, so
// that the user's entries go before the catalog's.
func isFirstMatch(key string) bool { return key == "rules" || key == "routes" || key == "outcomes" }
