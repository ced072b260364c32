/**
 * Clears a canvas and returns what draws on it, in CSS pixels, sharp at any pixel density.
 * Colours are named by their custom property in theme.css, so drawings follow light and dark.
 */
export function createPen(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas
  const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio))
  if (canvas.width !== across || canvas.height !== down)
    Object.assign(canvas, { width: across, height: down })
  const context = canvas.getContext('2d')
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0)
  context.clearRect(0, 0, width, height)

  const style = getComputedStyle(canvas)
  const colours = {}
  context.font = `11px ${style.fontFamily}`
  context.textBaseline = 'middle'

  function begin(name, lineWidth = 1, dash = []) {
    colours[name] ??= style.getPropertyValue(`--${name}`)
    Object.assign(context, { fillStyle: colours[name], strokeStyle: colours[name], lineWidth })
    context.setLineDash(dash)
    context.beginPath()
  }

  return {
    width,
    height,
    box(colour, x, y, boxWidth, boxHeight) {
      begin(colour)
      context.fillRect(x, y, boxWidth, boxHeight)
    },
    dot(colour, x, y, radius) {
      begin(colour)
      context.arc(x, y, radius, 0, 2 * Math.PI)
      context.fill()
    },
    ring(colour, x, y, radius) {
      begin(colour, 1.25)
      context.arc(x, y, radius - 0.5, 0, 2 * Math.PI)
      context.stroke()
    },
    /** Sets off level and arrives upright. */
    dashedCurve(colour, fromX, fromY, toX, toY) {
      begin(colour, 1, [3, 3])
      context.moveTo(fromX, fromY)
      context.quadraticCurveTo(toX, fromY, toX, toY)
      context.stroke()
    },
    text(colour, text, x, y, align = 'center') {
      begin(colour)
      context.textAlign = align
      context.fillText(text, x, y)
    },
  }
}
