"use strict";

// Each image is stored once, however many concepts show it.
const thumbnails = new Map(JSON.parse(document.getElementById("thumbnails")?.textContent ?? "[]"));
for (const image of document.querySelectorAll("img[data-thumbnail]")) {
  image.src = thumbnails.get(image.dataset.thumbnail);
}

function openLarge(image) {
  const dialog = document.createElement("dialog");
  const close = Object.assign(document.createElement("button"), { textContent: "Close" });
  const caption = Object.assign(document.createElement("p"), { textContent: image.title || image.alt });
  const large = Object.assign(new Image(), { src: image.src, alt: image.alt });
  if (image.matches(".figure")) large.style.minWidth = `${1.2 * image.naturalWidth}px`;
  else large.className = "photo";
  dialog.append(close, caption, large);
  dialog.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

for (const image of document.querySelectorAll("main img")) {
  image.tabIndex = 0;
  image.addEventListener("click", () => openLarge(image));
  image.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    openLarge(image);
  });
}

// A figure shrinks to show its legend too, as far as it stays legible; then it scrolls.
addEventListener("load", () => {
  for (const figure of document.querySelectorAll("img.figure")) {
    figure.style.minWidth = `${0.5 * figure.naturalWidth}px`;
  }
});

for (const button of document.querySelectorAll(".command button")) {
  button.addEventListener("click", () => {
    // Unlike navigator.clipboard, this works in a notebook's sandbox too.
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  });
}
