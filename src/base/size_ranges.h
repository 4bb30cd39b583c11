#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace troupe {

// Such as "16 KiB".
std::string size_in_words(std::size_t bytes);

// What `choose` gives as the size grows from `least`, such as "binomial tree; from 16 KiB, ring".
std::string choices_by_size(std::size_t least,
                            const std::function<std::string_view(std::size_t bytes)>& choose);

}  // namespace troupe
