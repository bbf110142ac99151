"use strict";

// Another report's script may have the same name.
if (window.privateParts?.stamp === document.body.dataset.stamp) {
  for (const place of document.querySelectorAll("[data-private]")) {
    place.outerHTML = window.privateParts.parts[place.dataset.private];
  }
}
