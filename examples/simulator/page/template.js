/** Appends a copy of the `<template>` with this id to `parent`, and returns it. */
export function appendTemplate(parent, id, texts) {
  const element = document.getElementById(id).content.firstElementChild.cloneNode(true)
  fillSlots(element, texts)
  return parent.appendChild(element)
}

/** Writes each text into the `data-slot` of its name. Unchanged text is left, so it can be selected. */
export function fillSlots(element, texts) {
  for (const [name, text] of Object.entries(texts)) {
    const slot = element.querySelector(`[data-slot=${name}]`)
    if (slot.textContent !== String(text)) slot.textContent = text
  }
}
