// A browser ignores a link's "download" on a page that was opened from disk, and lets that page
// fetch nothing. It does run scripts. So beside each file lies a script that calls saveFile.
"use strict";

function saveFile(name, content) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a.save");
  if (!link) return;
  event.preventDefault();
  document.head.appendChild(document.createElement("script")).src = `${link.href}.js`;
});
