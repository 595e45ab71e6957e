#include "store/recipe.h"

#include <algorithm>

namespace isobit::store {

std::optional<Recipe> Recipe::named(std::string_view name) {
  const CatalogEntry* entry = Catalog().find(name);
  const std::optional<HubName> weights = parse_hub_name(entry == nullptr ? name : entry->source);
  if (!weights) return std::nullopt;
  return Recipe{*weights, entry == nullptr ? CatalogEntry() : *entry};
}

std::vector<std::string> Recipe::quants() const {
  if (weights.quant.empty()) return {kDefaultQuant, "Q4_K_M"};
  return {weights.quant};
}

std::string Recipe::model_name(const std::string& quant) const {
  return catalog.tag.empty() ? weights.repository() + ":" + quant : std::string(catalog.tag);
}

Entry Recipe::entry(const std::string& quant) const {
  if (catalog.tag.empty()) {
    return {Origin::hub, models_folder(Origin::hub) / weights.owner / weights.repo, quant};
  }
  // A folder to itself, since whatever lies beside a GGUF is taken to describe it.
  std::string place(catalog.tag);
  if (place.find(':') == std::string::npos) place += ":latest";
  std::ranges::replace(place, ':', '/');
  return {Origin::catalog, models_folder(Origin::catalog) / place, "model"};
}

}  // namespace isobit::store
